"""Workers on a Dask cluster whose scheduler is already running."""

import ipaddress
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from readmit.core.errors import InputError
from readmit.core.log import log
from readmit.runtime.pickling import TaskPickler, result_of, run_pickled
from readmit.runtime.workers import Pending, T, Workers

try:
    import dask
    from distributed import Client, KilledWorker
    from distributed.comm import get_address_host, parse_address
except ModuleNotFoundError:
    raise InputError('A cluster needs an extra. In the project\'s folder: pip install ".[cluster]"') from None


@contextmanager
def on_dask(folder: Path, kept: Path | None, scheduler: str) -> Iterator[Workers]:
    """Yields the workers of the scheduler at that address, and words the ways in which a cluster fails."""
    with _connected(scheduler) as client:
        log.info("Workers: %s", len(client.nthreads()) or "none yet, so tasks will wait for one")
        try:
            yield _OnDask(folder, kept, client)
        except KilledWorker:
            raise InputError("One task has ended several workers, likely for want of memory. Give each more.") from None
        except CancelledError:
            raise InputError("The Dask scheduler was lost. Start it again, and repeat the command.") from None


class _OnDask(Workers):
    def __init__(self, folder: Path, kept: Path | None, client: Any) -> None:
        super().__init__(folder, kept)
        self.client, self.pickler = client, TaskPickler(folder)

    def start(self, function: Callable[..., T], *arguments: Any) -> Pending[T]:
        future = self.client.submit(run_pickled, *self.pickler.pickled(partial(function, *arguments)), pure=False)
        return cache(lambda: result_of(future.result()))


def _connected(address: str) -> Any:
    """Connects to the scheduler. It refuses to send data over a network without TLS, unless Dask is set to allow it."""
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
