"""Keeps the numeric libraries and the tokenizers to a number of threads."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import lru_cache

from threadpoolctl import ThreadpoolController

from textclf.devices.cgroups import cpu_limits
from textclf.text import tokenizer_json

# With fewer multiplications than this in a matrix product, threads spend longer on waiting for each other than they
# save, and on a busy machine many times longer.
_PRODUCT_WORTH_THREADS = 10**8
_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def usable_cpus() -> int:
    """The number of CPUs. Unlike the libraries' own counts, it follows CPU affinity and control groups."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([allowed, *cpu_limits()])


@contextmanager
def limited_threads(threads: int | None) -> Iterator[None]:
    """Keep to the setting `threads`. ONNX Runtime and TensorFlow are given it where they start."""
    if threads:
        tokenizer_json.limit_threads(threads)
    # The libraries follow CPU affinity by themselves, but no quota.
    limit = threads or min(cpu_limits(), default=None)
    with _at_most(limit) if limit else nullcontext():
        yield


@contextmanager
def limited_process(threads: int) -> Iterator[None]:
    """As `limited_threads`, and also for the libraries that load later, here or in a child process."""
    earlier = {name: os.environ[name] for name in _VARIABLES if name in os.environ}
    os.environ.update(dict.fromkeys(_VARIABLES, str(threads)))
    try:
        with limited_threads(threads):
            yield
    finally:
        for name in _VARIABLES:
            del os.environ[name]
        os.environ.update(earlier)


def one_thread_if_small(multiplications: int = 0) -> AbstractContextManager[object]:
    """For a solver whose largest dense matrix product has this size. By default it has none to speak of."""
    return _at_most(1) if multiplications < _PRODUCT_WORTH_THREADS else nullcontext()


def _at_most(threads: int) -> AbstractContextManager[object]:
    """Limit the BLAS and OpenMP libraries that are loaded. One that has fewer threads already keeps them."""
    pools = _pools(len(sys.modules))
    if above := [pool.filepath for pool in pools.lib_controllers if pool.num_threads > threads]:
        return pools.select(filepath=above).limit(limits=threads)
    return nullcontext()


@lru_cache(maxsize=1)
def _pools(imported_modules: int) -> ThreadpoolController:
    """Finding the libraries takes longer than a prediction, so it is done again only after an import."""
    return ThreadpoolController()
