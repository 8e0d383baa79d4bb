"""The life of a worker process, in either pool."""

import ctypes
import gc
import os
import pkgutil
import signal
import sys
from contextlib import suppress
from functools import cache
from typing import Any

from effectd import logs
from effectd.errors import Code, EffectdError, computation_failed
from effectd.settings import Settings
from effectd.storage.stores import STORAGE_FAILURES, storage_error
from effectd.workers import codec
from effectd.workers.messages import TASKS

PR_SET_PDEATHSIG = 1
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


@cache
def _from_tasks(function: str) -> Any:
    """Tasks sit in a layer above this one, so they are found by name."""
    return pkgutil.resolve_name(f"effectd.tasks.{function}")


def import_tasks() -> None:
    """Also compiles their kernels."""
    for function in TASKS:
        _from_tasks(function)
    _from_tasks("workspace:warm_up")()


def prepare(settings: Settings) -> None:
    # Ctrl-C reaches the whole process group, and must not end a worker while the service drains.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logs.configure(settings.log_level)
    if sys.platform == "linux":
        with suppress(OSError):
            # Otherwise a worker that wakes takes the web process's core before the next worker has its task.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        libc = ctypes.CDLL(None)
        libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        if hasattr(libc, "mallopt"):
            # Blocks of a few megabytes come and go all the time. Reusing them saves a page fault per 4 kB.
            libc.mallopt(M_MMAP_THRESHOLD, 32 << 20)
            libc.mallopt(M_TRIM_THRESHOLD, 64 << 20)
    import_tasks()
    _from_tasks("workspace:open_workspace")(settings)
    # Looking through the libraries' objects for garbage would now and then stall a task for 70 ms.
    gc.freeze()
    if sys.platform == "linux":
        import resource

        # Unlike the limit on address space, this one leaves out mapped tables.
        ceiling = resource.getrlimit(resource.RLIMIT_DATA)[1]
        if ceiling == resource.RLIM_INFINITY or settings.worker_memory_bytes < ceiling:
            resource.setrlimit(resource.RLIMIT_DATA, (settings.worker_memory_bytes, ceiling))


def serve(function: str, order: bytes) -> bytes:
    try:
        return _execute(function, order)
    except EffectdError as error:
        return codec.failure(error)


def _execute(function: str, order: bytes) -> bytes:
    try:
        return codec.success(_from_tasks(function)(codec.decode(order, TASKS[function].order_type)))
    except EffectdError:
        raise
    except MemoryError:
        _from_tasks("workspace:forget_all")()
        raise EffectdError(
            Code.OUT_OF_MEMORY,
            "The work needs more memory than a worker may use. Use a smaller model, table or request, "
            "or raise EFFECTD_WORKER_MEMORY_BYTES.",
        ) from None
    except STORAGE_FAILURES as error:
        raise storage_error(error) from None
    except SystemExit:
        raise
    except BaseException as error:  # A panic in Rust code is no Exception.
        logs.log_crash("task_failed", error)
        raise computation_failed() from None
