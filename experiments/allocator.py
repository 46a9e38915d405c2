"""The memory allocator of a binary's own process. The library never touches it."""

import ctypes
import platform

# M_ARENA_MAX, M_MMAP_MAX and M_TRIM_THRESHOLD of glibc's malloc.h.
_SETTINGS = {-8: 1, -4: 0, -1: 2**31 - 1}


def keep_memory() -> None:
    """Stops glibc from handing back a step's scratch memory, which the next would fault in again.

    Call it before JAX starts its threads.
    """
    if platform.libc_ver()[0] == "glibc":
        for setting in _SETTINGS.items():
            ctypes.CDLL(None).mallopt(*setting)
