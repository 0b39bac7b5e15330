"""One run at a time in a work folder.

A file lock would end with each Airflow task, so a run holds a lease that expires unless it is renewed.
"""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
from pydantic import BaseModel

from psirag_ops.cas import CasValue
from psirag_ops.errors import ConflictError, DamagedError
from psirag_ops.folder import Folder

_TERM = timedelta(minutes=2)
_DETACHED_TERM = timedelta(minutes=15)  # must outlast the wait between two tasks of a DAG
_RENEW_SECONDS = 20
_RELEASED = datetime.fromtimestamp(0, UTC)


class _Holder(BaseModel):
    owner: str
    expires: datetime
    host: str
    process: tuple[int, float] | None
    """Its id and start time; None when no one process lasts as long as the run."""
    namespace: str | None = None
    """Where that id means something. Containers can share a hostname and not see each other's processes."""

    def is_alive(self) -> bool:
        if self.expires <= datetime.now(UTC):
            return False
        if self.process is None or (self.host, self.namespace) != (socket.gethostname(), _namespace()):
            return True
        try:
            process = psutil.Process(self.process[0])
            same = abs(process.create_time() - self.process[1]) < 2
            return bool(same and process.status() != psutil.STATUS_ZOMBIE)
        except psutil.NoSuchProcess:
            return False
        except psutil.AccessDenied:
            return True


@dataclass(frozen=True)
class Lease:
    work: Folder
    owner: str
    detached: bool = False
    """Held across processes, as by the tasks of a DAG."""

    @property
    def _value(self) -> CasValue:
        return CasValue(self.work / "lease")

    @property
    def _term(self) -> timedelta:
        return _DETACHED_TERM if self.detached else _TERM

    def take(self) -> None:
        """Take or renew it, or raise `ConflictError`."""
        while True:
            turn, holder = self._read()
            if holder and holder.owner != self.owner and holder.is_alive():
                process = f", process {holder.process[0]}" if holder.process else ""
                raise ConflictError(
                    f"another run ({holder.owner} on {holder.host}{process}) is working on {self.work}; wait "
                    f"for it to end. If it has died, its lease ends at {holder.expires:%H:%M:%S} UTC"
                )
            if self._write(turn, self._term):
                return

    def release(self) -> None:
        while True:
            turn, holder = self._read()
            if not holder or holder.owner != self.owner or self._write(turn, timedelta(0)):
                return

    @contextmanager
    def held(self) -> Iterator[None]:
        """Take it and keep renewing it. Unless it is detached, it is released at the end."""
        self.take()
        done = threading.Event()

        def renew() -> None:
            while not done.wait(_RENEW_SECONDS):
                # Each storage client has errors of its own. After an outage the lease may have expired,
                # and is still ours unless another run took it, which this one learns from `take`.
                with suppress(Exception):
                    turn, holder = self._read()
                    if not holder or (holder.owner == self.owner and holder.expires != _RELEASED):
                        self._write(turn, self._term)

        renewing = threading.Thread(target=renew, name="lease", daemon=True)
        renewing.start()
        try:
            yield
        finally:
            done.set()
            renewing.join()
            if not self.detached:
                with suppress(OSError):  # on a full disk it ends with this process instead
                    self.release()

    def _read(self) -> tuple[int, _Holder | None]:
        """A lease that cannot be read is free. If its holder lives, one of the two runs stops at `take`."""
        try:
            turn, stored = self._value.read()
            return turn, _Holder.model_validate_json(stored) if stored else None
        except (DamagedError, ValueError):
            return self._value.latest(), None

    def _write(self, turn: int, term: timedelta) -> bool:
        me = psutil.Process()
        holder = _Holder(
            owner=self.owner,
            expires=datetime.now(UTC) + term if term else _RELEASED,
            host=socket.gethostname(),
            process=None if self.detached else (me.pid, me.create_time()),
            namespace=_namespace(),
        )
        return self._value.swap(turn, holder.model_dump_json().encode())


def _namespace() -> str:
    """On Linux, this boot of the kernel and this process's namespace of process ids."""
    try:
        return f"{Path('/proc/sys/kernel/random/boot_id').read_text()}{Path('/proc/self/ns/pid').readlink()}"
    except OSError:
        return ""
