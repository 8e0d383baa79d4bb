"""The life of a worker process, in either pool: it sets itself up, and then does one task at a time."""

import ctypes
import gc
import os
import signal
import sys
from contextlib import suppress
from typing import Union

from effectd import logs
from effectd.compute.worker_cache import WorkerCache
from effectd.engines import warm_up
from effectd.errors import Code, EffectdError, computation_failed
from effectd.execution.pools import codec
from effectd.execution.worker.handlers import HANDLERS
from effectd.settings import Settings
from effectd.stats import disagreement, grids, summing
from effectd.storage.stores import STORAGE_FAILURES, storage_error

PR_SET_PDEATHSIG = 1
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def compile_kernels() -> None:
    """Compiles every kernel, or loads it from the cache on disk, for an image, or before a node starts its workers."""
    for module in disagreement, grids, summing, warm_up:
        module.warm_kernels()


class Worker:
    def __init__(self, settings: Settings) -> None:
        """Takes over this process: its signals, its logging and its limit on memory."""
        # Ctrl-C reaches the whole process group, and must not end a worker while the service drains.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        logs.configure(settings.log_level)
        if sys.platform == "linux":
            _tune_for_linux()
        # Every curve needs these. An engine's kernels compile when a model that needs them is first loaded.
        for module in grids, summing:
            module.warm_kernels()
        self._cache, self._tasks = WorkerCache(settings), codec.decoder(Union[*HANDLERS])
        # Looking through the libraries' objects for garbage would now and then stall a task for 70 ms.
        gc.freeze()
        if sys.platform == "linux":
            _limit_memory(settings.worker_memory_bytes)

    def serve(self, message: bytes) -> bytes:
        """From an encoded task to its encoded result or error."""
        try:
            return self._execute(message)
        except EffectdError as error:
            return codec.failure(error)
        except STORAGE_FAILURES as error:
            return codec.failure(storage_error(error))
        except SystemExit:
            raise
        except BaseException as error:  # A panic in Rust code is no Exception.
            logs.log_crash("task_failed", error)
            return codec.failure(computation_failed())

    def _execute(self, message: bytes) -> bytes:
        task = self._tasks.decode(message)
        for _ in range(2):  # What earlier tasks left in the cache must not be the reason to fail.
            with suppress(MemoryError):
                return codec.success(HANDLERS[type(task)](self._cache, task))
            self._cache.clear()
            gc.collect()
        raise EffectdError(
            Code.OUT_OF_MEMORY,
            "The work needs more memory than a worker may use. Use a smaller model, table or request, "
            "or raise EFFECTD_WORKER_MEMORY_BYTES.",
        )


def _tune_for_linux() -> None:
    with suppress(OSError):
        # Otherwise a worker that wakes takes the web process's core before the next worker has its task.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    libc = ctypes.CDLL(None)
    libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    if hasattr(libc, "mallopt"):
        # Blocks of a few megabytes come and go all the time. Reusing them saves a page fault per 4 kB.
        libc.mallopt(M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(M_TRIM_THRESHOLD, 64 << 20)


def _limit_memory(most_bytes: int) -> None:
    import resource

    # Unlike the limit on address space, this one leaves out mapped tables.
    ceiling = resource.getrlimit(resource.RLIMIT_DATA)[1]
    if ceiling == resource.RLIM_INFINITY or most_bytes < ceiling:
        resource.setrlimit(resource.RLIMIT_DATA, (most_bytes, ceiling))
