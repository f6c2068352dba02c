"""Faults that compiled code has met, held until the host next looks.

A *status* is an integer array `[code, value]`. Code 0 means that all is well.
"""

import atexit
import contextlib
import functools
import sys
import threading
import zlib
from typing import Any, NamedTuple

import jax
import numpy as np

_MOST_SITES = 65_536
_MOST_PENDING = 1024


class Fault(NamedTuple):
    error: type[Exception]
    message: str  # "{value}" stands for the offending value
    value_is_float: bool = False

    def exception(self, status: np.ndarray) -> Exception:
        value = status.view(f"f{status.itemsize}")[1] if self.value_is_float else status[1]
        return self.error(self.message.replace("{value}", str(value)))


_FORGOTTEN = Fault(RuntimeError, "a run-time check failed in code that was compiled long ago, or elsewhere.")
# JAX runs callbacks on its own threads, so this state belongs to the process.
_lock = threading.RLock()
_sites: dict[int, Fault] = {}
_in_flight: list[tuple[int, Any]] = []
_found: dict[tuple[int, int], np.ndarray] = {}  # by thread and code


def register(fault: Fault) -> int:
    """The fault's code. It is the same in every process, so that JAX's cache on disk still hits."""
    code = zlib.crc32(fault.message.encode()) % 2**30 + 1
    with _lock:
        while _sites.setdefault(code, fault) != fault:
            code += 1
        if len(_sites) > _MOST_SITES:
            del _sites[next(iter(_sites))]
    _report_at_exit()
    return code


def record(status: Any, thread: int | None = None) -> np.bool_:
    status = np.asarray(status)
    if code := int(status[0]):
        with _lock:
            _found.setdefault((thread or threading.get_ident(), code), status.copy())
    return np.True_


def watch(status: jax.Array) -> None:
    """Keep the status of a computation that may still be running."""
    with _lock:
        _in_flight.append((threading.get_ident(), status))
    if len(_in_flight) > _MOST_PENDING:
        _settle(wait=True)


def _settle(wait: bool) -> None:
    for _, status in _in_flight.copy() if wait else ():
        # A computation that ran out of memory has no status, and raises when its result is read.
        with contextlib.suppress(RuntimeError):
            status.block_until_ready()
    with _lock:
        while _in_flight and _in_flight[0][1].is_ready():
            thread, status = _in_flight.pop(0)
            with contextlib.suppress(RuntimeError):
                record(status.block_until_ready(), thread)


def _running_threads() -> set[int | None]:
    # XLA's own threads, which run callbacks, appear as dummies that never read a tensor.
    return {thread.ident for thread in threading.enumerate() if not thread.name.startswith("Dummy")}


def raise_pending(wait: bool = True) -> None:
    """Raise the first fault that nobody has seen. A running thread's faults are left to it, or to the main one."""
    __tracebackhide__ = True
    if _in_flight:
        _settle(wait)
    if not _found:
        return
    this = threading.get_ident()
    others = set() if this == threading.main_thread().ident else _running_threads()
    with _lock:
        threads = [thread for thread, _ in _found if thread == this or thread not in others]
        chosen = [this] if this in threads else threads[:1]
        statuses = [_found.pop(key) for key in list(_found) if key[0] in chosen]
        errors = [_sites.get(int(status[0]), _FORGOTTEN).exception(status) for status in statuses]
    if errors:
        for later in errors[1:]:
            errors[0].add_note(f"There was also {type(later).__name__}: {later}")
        raise errors[0]


def synchronize() -> None:
    """Wait for all computations, and raise the fault of any run-time check that failed in them.

    >>> picked = st.jit(lambda x, i: x[i])(st.ones(3), 7)
    >>> st.synchronize()  # doctest: +IGNORE_EXCEPTION_DETAIL
    Traceback (most recent call last):
    IndexError: index: index 7 is out of range for axis 0 of size 3.
    """
    __tracebackhide__ = True
    for array in jax.live_arrays():
        # An array that was donated or never allocated has nothing to wait for.
        with contextlib.suppress(RuntimeError):
            array.block_until_ready()
    jax.effects_barrier()
    raise_pending()


@functools.cache
def _report_at_exit() -> None:
    @atexit.register
    def report() -> None:
        while True:
            try:
                return synchronize()
            except Exception as error:
                lines = [f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())]
                print("shapedtensor: a fault that nothing read:", *lines, sep="\n", file=sys.stderr)
                if not _found:
                    return
