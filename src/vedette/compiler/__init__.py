"""Graphs to native code: lowering to one loop form, its LLVM and C printers, and the cache.

graph -> lower -> loops -+-> llvm -> codegen -> cache -> jit (through entry)
                         +-> c99
"""

from vedette.compiler.jit import Kernel
from vedette.compiler.streams import Streams
from vedette.compiler.target import Layout, Target, host

__all__ = ["Kernel", "Layout", "Streams", "Target", "host"]
