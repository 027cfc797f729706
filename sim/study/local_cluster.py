"""Dask workers on this machine, without the web servers that Dask would start beside them."""

import logging

from distributed import Nanny, Scheduler, SpecCluster, Worker


class _NoWebServer:
    """Even with `dashboard_address=None`, a scheduler serves HTTP on port 8787 and each worker on another port."""

    def start_http_server(self, *_: object, **__: object) -> None:
        pass


class _Scheduler(_NoWebServer, Scheduler):
    pass


class _Worker(_NoWebServer, Worker):
    pass


def local_cluster(workers: int) -> SpecCluster:
    """Each worker is a process of one thread, which its nanny starts again if it dies."""
    both = {"host": "127.0.0.1", "dashboard": False}
    worker = {
        "worker_class": _Worker,
        "nthreads": 1,
        "memory_limit": 0,
        "preload": ["sim.process"],
        "silence_logs": logging.CRITICAL,
    }
    return SpecCluster(
        scheduler={"cls": _Scheduler, "options": both | {"port": 0}},
        workers={number: {"cls": Nanny, "options": both | worker} for number in range(workers)},
        silence_logs=logging.CRITICAL,
    )
