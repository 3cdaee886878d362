"""Calls of the C library that a Python built for old systems, as conda-forge's is, leaves out."""

import ctypes
import os

_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def pidfd_open(pid: int) -> int:
    return _checked(_libc.pidfd_open(pid, 0))


def pidfd_send_signal(handle: int, number: int) -> None:
    _checked(_libc.pidfd_send_signal(handle, int(number), None, 0))


def memfd_create(name: str) -> int:
    close_on_exec = 1
    return _checked(_libc.memfd_create(name.encode(), close_on_exec))
