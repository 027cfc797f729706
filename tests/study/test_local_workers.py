"""What local Dask workers leave open on the user's machine."""

import psutil

from sim.study.on_dask import _client


def listening():
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [it for process in processes for it in process.net_connections()]
    return {f"tcp://{it.laddr.ip}:{it.laddr.port}" for it in sockets if it.status == psutil.CONN_LISTEN}


def test_they_listen_only_for_each_other_and_only_during_the_run():
    before = listening()
    with _client(1, None) as client:
        [(address, worker)] = client.scheduler_info()["workers"].items()
        needed = {client.scheduler.address, address, worker["nanny"]}
        assert listening() - before == needed
    assert all(address.startswith("tcp://127.0.0.1:") for address in needed)
    assert listening() <= before
