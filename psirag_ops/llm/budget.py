"""One limit on tokens for all the tasks of a run, on whichever machines they are.

Before it spends, a task writes down its claim and then adds up everyone's. Of two that claim at once, at
least one sees both, so no lock is needed. A task that is killed leaves its claim, which covers what it spent.
"""

import uuid

from psirag_ops.folder import Folder
from psirag_ops.llm.errors import BudgetError
from psirag_ops.llm.meter import Meter

_AHEAD = 0.01  # of the limit, claimed early so that few calls wait for the folder


class Budget(Meter):
    def __init__(self, claims: Folder, limit: int) -> None:
        super().__init__()
        self._claims = claims
        self._limit = limit
        self._name = f"{uuid.uuid4().hex}.claim"
        self._claimed = self._spent = self._reserved = 0

    def reserve(self, most: int) -> None:
        with self._lock:
            while not self._claim(self._spent + self._reserved + most):
                if not self._reserved:
                    raise BudgetError(
                        f"the next call to the model could pass this run's budget of {self._limit:,} tokens. "
                        "Finished abstracts are kept: run again to go on, or raise refresh.max_tokens"
                    )
                self._lock.wait()  # a call in flight will give back what it did not use
            self._reserved += most

    def settle(self, most: int, spent: tuple[int, int] | None) -> None:
        with self._lock:
            super().settle(most, spent)
            self._reserved -= most
            self._spent += sum(spent) if spent else most  # a lost call may have been served in full
            self._lock.notify_all()

    def release(self) -> None:
        """Give back what was claimed and not spent."""
        with self._lock:
            if self._claimed:
                self._write(self._spent + self._reserved)

    def _claim(self, needed: int) -> bool:
        if needed <= self._claimed:
            return True
        if needed > (left := self._left()):
            return False
        before = self._claimed
        self._write(min(left, needed + int(_AHEAD * self._limit)))
        if self._claimed <= self._left():
            return True
        self._write(before)
        return False

    def _left(self) -> int:
        others = [name for name in self._claims.names() if name.endswith(".claim") and name != self._name]
        return self._limit - sum(int(self._claims.read(name)) for name in others)

    def _write(self, tokens: int) -> None:
        self._claims.write(self._name, str(tokens))
        self._claimed = tokens
