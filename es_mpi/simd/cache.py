"""Keeps machine code on disk, so that one process of a node compiles it and the others wait."""

import hashlib
import os
import socket
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

PATIENCE = 300
"""Seconds after which a process that waits compiles for itself."""
DIGEST_BYTES = 32


def _read(path: Path) -> bytes | None:
    """Nothing where the file is missing or damaged: damaged code would crash, or be wrong."""
    with suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[DIGEST_BYTES:]).digest() == stored[:DIGEST_BYTES]:
            return stored[DIGEST_BYTES:]
    return None


def cached(key: bytes, build: Callable[[], bytes]) -> bytes:
    """A folder that cannot be written costs only the cache."""
    path = user_cache_path("es-mpi") / hashlib.sha256(key).hexdigest()[:32]
    if content := _read(path):
        return content
    with ExitStack() as stack:
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            # A lock per host, since a cluster's file system may not share locks between nodes.
            stack.enter_context(FileLock(f"{path}.{socket.gethostname()}.lock", timeout=PATIENCE))
        if content := _read(path):
            return content
        content = build()
        partial = Path(f"{path}.{socket.gethostname()}.{os.getpid()}")
        with suppress(OSError):
            partial.write_bytes(hashlib.sha256(content).digest() + content)
            partial.replace(path)
        return content


def source_digest(*folders: Path) -> bytes:
    """For the key of a kernel that the code in these folders traces."""
    files = sorted(file for folder in (Path(__file__).parent, *folders) for file in folder.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).digest()
