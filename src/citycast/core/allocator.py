"""Settings of glibc's allocator, which last as long as the process. Other systems are left as they are."""

import ctypes
import platform
from functools import cache

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_MOST_KEPT = 512 << 20


@cache
def keep_freed_memory() -> None:
    """Use freed tensors' memory again. Otherwise every batch asks the system for fresh pages.

    Only training and citycast's own commands do this, never a forecast in Python.
    """
    _set(_M_MMAP_THRESHOLD, _MOST_KEPT // 4)
    _set(_M_TRIM_THRESHOLD, _MOST_KEPT)


def share_memory_between_threads() -> None:
    """Have one arena. A thread's own would ask the system anew for each large table."""
    _set(_M_ARENA_MAX, 1)


def _set(setting: int, value: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(setting, value)
