"""Numbered jobs, run in this process or in forked copies of it."""

import gc
import multiprocessing
import os
import signal
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from functools import wraps
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

P = ParamSpec("P")
T = TypeVar("T")

_WORTH_FORKING_SECONDS = 1.5
_job: Callable[[int], Any]


def single_threaded(function: Callable[P, T]) -> Callable[P, T]:
    """Results must not depend on how a linear-algebra library splits its sums among threads."""

    @wraps(function)
    def limited(*arguments: P.args, **keywords: P.kwargs) -> T:
        # Freeing one large block teaches glibc to keep smaller ones. Otherwise a third of the time goes into
        # fetching the same pages from the kernel for each temporary array.
        np.empty(31 * 2**20, np.uint8)
        with threadpool_limits(1):
            return function(*arguments, **keywords)

    return limited


def _adopt(job: Callable[[int], Any]) -> None:
    global _job
    _job = job
    # Collecting garbage would touch, and so copy, every object inherited from the parent.
    gc.freeze()
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _run(index: int) -> Any:
    return _job(index)


def _available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers(Generic[T]):
    """Runs ``job(index)`` on ``numcores`` processes; by default on all cores once the work proves long.

    Workers are forked, so they inherit the tables built so far, users' models that cannot be pickled, and
    settings that live in a library, such as XSPEC's abundances.
    """

    def __init__(self, job: Callable[[int], T], numcores: int | None) -> None:
        can_fork = "fork" in multiprocessing.get_all_start_methods()
        self._job, self._automatic = job, numcores is None
        self._cores = (numcores or _available_cores()) if can_fork else 1
        if multiprocessing.current_process().daemon:
            self._cores = 1

    def map(self, indices: Sequence[int]) -> Iterator[T]:
        """Results in the order of ``indices``."""
        for done, index in enumerate(indices):
            left = len(indices) - done
            if self._cores > 1 and left > 1 and not self._automatic:
                yield from self._forked(indices[done:])
                return
            started = time.perf_counter()
            yield self._job(index)
            if (time.perf_counter() - started) * (left - 1) > _WORTH_FORKING_SECONDS:
                self._automatic = False

    def _forked(self, indices: Sequence[int]) -> Iterator[T]:
        cores = min(self._cores, len(indices))
        others = set(multiprocessing.active_children())
        context = multiprocessing.get_context("fork")
        with ProcessPoolExecutor(cores, context, _adopt, (self._job,)) as pool:
            waiting: deque[Future[T]] = deque()
            try:
                for index in indices:
                    waiting.append(pool.submit(_run, index))
                    if len(waiting) > 4 * cores:
                        yield waiting.popleft().result()
                while waiting:
                    yield waiting.popleft().result()
            except BaseException:
                # A job with a slow model can take minutes, and Ctrl-C must not wait for it.
                for worker in set(multiprocessing.active_children()) - others:
                    worker.kill()
                raise
