"""Python functions as native code, for the work that is done on every packet.

Numba compiles them once, in a child process. The object file is cached and loaded as a model's is,
so a run never pays the half second and 100 MB that importing Numba costs.

A kernel allocates nothing, raises nothing and touches no Python object. Its indices are not
checked, unless NUMBA_BOUNDSCHECK=1 is set: then one out of range raises IndexError.
"""

from vedette.compiler.native.loading import Entry, entry, prepare
from vedette.compiler.native.marks import kernel

__all__ = ["Entry", "entry", "kernel", "prepare"]
