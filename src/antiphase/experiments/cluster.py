"""Trials on a Dask cluster."""

import asyncio
import importlib.util
import itertools
import re
import warnings
from collections.abc import Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any

from antiphase.experiments.payload import KEPT, Finishing, Payload, work
from antiphase.experiments.plan import Unit

CONNECT_SECONDS = 3
FIRST_WORKER_SECONDS = 60  # an adaptive cluster starts its workers only when work arrives
PACKAGE = "antiphase"

_QUEUED = 4  # units for each of a cluster's threads, so that none waits on the network
_ADDRESS = re.compile(r"((tcp|tls)://)?(\[[\w:.%]+\]|[\w.-]+):(?P<port>\d{1,5})")


def connect(address: str) -> Any:
    """A Dask client, or an error that says why there is none."""
    parts = _ADDRESS.fullmatch(address) if isinstance(address, str) else None
    if not parts or int(parts["port"]) >= 2**16:
        raise ValueError(f"scheduler must be an address such as tcp://127.0.0.1:8786, not {address!r}")
    try:
        from distributed import Client
    except ImportError as error:
        raise ValueError("a scheduler needs Dask. Install it with: pip install 'antiphase[cluster]'") from error
    try:
        with ThreadPoolExecutor(1) as thread:  # a notebook's own event loop is running in this one
            thread.submit(asyncio.run, _greet(address)).result()
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except Exception as error:  # another kind of server may answer with anything
        raise ConnectionError(
            f"no Dask scheduler answered at {address} within {CONNECT_SECONDS} s. "
            "Check the address and that it is running, or leave it out to use this machine"
        ) from error
    found = client.run(importlib.util.find_spec, PACKAGE, on_error="ignore")
    found[address] = client.run_on_scheduler(importlib.util.find_spec, PACKAGE)
    if lacking := [place for place, package in found.items() if package is None]:
        client.close()
        raise ValueError(f"{PACKAGE} is not installed at {lacking[0]}. The scheduler and every worker need it")
    return client


async def _greet(address: str) -> None:
    """A client would wait for ever on a port that is open but silent, as the dashboard's is."""
    from distributed import Security, rpc

    async with asyncio.timeout(CONNECT_SECONDS):
        async with rpc(address, connection_args=Security().get_connection_args("client")) as scheduler:
            await scheduler.ncores()


def on_cluster(client: Any, most: int, payload: Payload, units: Iterable[Unit]) -> Finishing:
    """Not through joblib, which scatters large arguments, and scattered data dies with its worker."""
    from distributed import KilledWorker, as_completed
    from distributed.comm import CommClosedError

    with warnings.catch_warnings(action="ignore"):  # Dask's advice to scatter
        shared = client.submit(Payload, *payload, pure=False)
    try:
        client.wait_for_workers(1, timeout=FIRST_WORKER_SECONDS)
    except TimeoutError as error:
        raise ConnectionError("the Dask scheduler has no workers. Start some with `dask worker`") from error
    waiting, running = iter(units), as_completed(loop=client.loop)
    try:
        while True:
            room = min(most, _QUEUED * max(1, sum(client.nthreads().values()))) - running.count()
            for unit in itertools.islice(waiting, max(room, 0)):
                running.add(client.submit(work, shared, unit, pure=False))
            if running.is_empty():
                return
            for future in running.next_batch():
                yield future.result()
    except KilledWorker as error:
        raise ConnectionError(f"a trial keeps killing workers, perhaps for lack of memory. {KEPT}") from error
    except Exception as error:
        if client.status == "running" and not isinstance(error, CancelledError | CommClosedError):
            raise
        raise ConnectionError(f"the Dask scheduler went away. {KEPT}") from error
