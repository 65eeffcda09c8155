"""Workers on Dask: a scheduler that is already running, or a cluster on this machine."""

import ipaddress
import logging
import signal
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from readmit.errors import InputError
from readmit.progress import log
from readmit.workers import Workers

try:
    import dask
    from distributed import Client, KilledWorker, LocalCluster
    from distributed.comm import get_address_host, parse_address
except ModuleNotFoundError:
    raise InputError('A cluster needs an extra. In the project\'s folder: pip install ".[cluster]"') from None

LOCAL: dict[str, object] = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # Dask's own setting hands memory back to the system after every batch, which slows training by a third.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    "distributed.nanny.pre-spawn-environ.POLARS_MAX_THREADS": 1,
}


@contextmanager
def on_dask(folder: Path, kept: Path | None, scheduler: str | None, workers: int | None) -> Iterator[Workers]:
    if scheduler is not None and workers is not None:
        raise InputError("Give --scheduler for a cluster that is running, or --workers for one here, not both.")
    with ExitStack() as stack:
        if scheduler is None:
            stack.enter_context(dask.config.set(LOCAL | {"temporary-directory": str(folder)}))
            cluster = stack.enter_context(_local(workers or 1))
            client = stack.enter_context(Client(cluster, set_as_default=False))
            client.run(_leave_interrupts_to_the_command)
        else:
            client = stack.enter_context(_connected(scheduler))
        log.info("Workers: %s", len(client.nthreads()) or "none yet, so tasks will wait for one")
        try:
            yield Workers(folder, kept, partial(client.submit, pure=False))
        except KilledWorker:
            raise InputError("One task has ended several workers, likely for want of memory. Give each more.") from None
        except CancelledError:
            raise InputError("The Dask scheduler was lost. Start it again, and repeat the command.") from None


def _local(workers: int) -> Any:
    """On loopback, and under keys made for this run: other users of the machine could otherwise send it code."""
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        security=True,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        memory_limit=None,
        silence_logs=logging.CRITICAL,
    )


def _leave_interrupts_to_the_command() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _connected(address: str) -> Any:
    try:
        plain_allowed = dask.config.get("distributed.comm.require-encryption") is False or _is_loopback(address)
        if parse_address(address)[0] != "tls" and not plain_allowed:
            raise InputError(
                f"The scheduler {address} is not encrypted, and patient data would cross the network. Use a tls:// "
                "address or, on a network that you trust, set DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=False."
            )
        return Client(address, set_as_default=False, timeout=10)
    except InputError:
        raise
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"The Dask scheduler at {address} cannot be reached ({str(error).splitlines()[0]}). Check that it is "
            "running, the address (as in tls://10.0.0.1:8786), and Dask's TLS settings."
        ) from None


def _is_loopback(address: str) -> bool:
    host = get_address_host(address)
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
