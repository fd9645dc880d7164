"""Keep a native library's debugging output out of stdout, where it would corrupt JSON output."""

import ctypes
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_STDOUT = 1
_lock = threading.RLock()


@contextmanager
def discard_native_stdout() -> Iterator[None]:
    """Point the file descriptor of stdout at the null device, for every thread."""
    flush_streams = ctypes.CDLL("ucrtbase" if os.name == "nt" else None).fflush
    with _lock, Path(os.devnull).open("wb") as null_device:
        flush_streams(None)
        original = os.dup(_STDOUT)
        os.dup2(null_device.fileno(), _STDOUT)
        try:
            yield
        finally:
            flush_streams(None)
            os.dup2(original, _STDOUT)
            os.close(original)
