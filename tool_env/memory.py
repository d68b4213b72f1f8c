"""Hints to Python's garbage collector and, where it is the C library, to glibc's allocator."""

import contextlib
import ctypes
import gc
from collections.abc import Iterator

_LIBC = ctypes.CDLL(None)
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


@contextlib.contextmanager
def building_up() -> Iterator[None]:
    """For making many objects that all stay. Each collection would walk them again, for nothing."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def return_freed_memory() -> None:
    """Give back what glibc keeps, such as the 150 MB that loading a large vocabulary frees."""
    if hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)


def keep_freed_memory() -> None:
    """Training on a CPU would otherwise spend a third of its time mapping the same pages again."""
    if hasattr(_LIBC, "mallopt"):
        _LIBC.mallopt(_M_MMAP_MAX, 0)
        _LIBC.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
