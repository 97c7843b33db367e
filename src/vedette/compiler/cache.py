"""Compiled objects on disk. The cache may be missing, read-only, damaged or shared."""

import hashlib
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from vedette.atomic import atomic_write
from vedette.errors import VedetteError
from vedette.graph import Graph

FOLDER_VARIABLE = "VEDETTE_CACHE"
MAX_CACHE_BYTES = 256 << 20
_SUFFIX = ".object"
_UNUSABLE = OSError, RuntimeError, VedetteError  # the second, for a user who has no home
_DIGEST_BYTES = hashlib.sha256().digest_size


def folder() -> Path:
    if chosen := os.environ.get(FOLDER_VARIABLE):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("vedette")


@cache
def _compiler_digest() -> bytes:
    """Any change to the compiler's source makes a new key."""
    package = Path(__file__).parent
    sources = sorted([*package.rglob("*.py"), *package.with_name("graph").rglob("*.py")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()


def key(graph: Graph, *settings: object) -> str:
    digest = hashlib.sha256(_compiler_digest())
    digest.update(repr((settings, graph.types, graph.outputs)).encode())
    for state in graph.states:
        digest.update(repr(state.update).encode() + state.initial.tobytes())
    for node in graph.nodes:
        digest.update(repr(node.inputs).encode() + node.op.fingerprint)
    return digest.hexdigest()


def _seal(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def read(name: str) -> bytes | None:
    try:
        with (path := folder() / (name + _SUFFIX)).open("rb") as file:
            # This is machine code, so another user's copy is not to be trusted.
            if hasattr(os, "geteuid") and os.fstat(file.fileno()).st_uid != os.geteuid():
                return None
            seal, code = file.read(_DIGEST_BYTES), file.read()
    except _UNUSABLE:
        return None
    with suppress(OSError):
        os.utime(path)  # so that the entries in use are the last to go
    return code if seal == _seal(name, code) else None


def write(name: str, code: bytes) -> bool:
    """Whether it was kept."""
    if _DIGEST_BYTES + len(code) > MAX_CACHE_BYTES:
        return False
    with suppress(*_UNUSABLE):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        # What stands there may be another user's link, or have permissions that let them write.
        (path := folder() / (name + _SUFFIX)).unlink(missing_ok=True)
        with atomic_write(path) as file:
            file.write(_seal(name, code) + code)
        _evict_oldest()
        return True
    return False


def _evict_oldest() -> None:
    # The folder is the user's choice, and may hold files that are not ours.
    ours = folder().glob("[0-9a-f]" * 2 * _DIGEST_BYTES + _SUFFIX)
    entries = [(path.stat(), path) for path in ours]
    total = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        total += status.st_size
        if total > MAX_CACHE_BYTES:
            path.unlink(missing_ok=True)
