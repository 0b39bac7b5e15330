"""A small value that changes by compare-and-swap, on any file system that can create a file exclusively."""

from dataclasses import dataclass

from psirag_ops.folder import Folder


@dataclass(frozen=True)
class Register:
    """Each value is a numbered file, and the highest number is the current one."""

    folder: Folder

    def turn(self) -> int:
        """How many times it has been set."""
        return max(self._turns(), default=0)

    def read(self) -> tuple[int, bytes | None]:
        while turn := self.turn():
            try:
                return turn, self.folder.read(_name(turn))
            except FileNotFoundError:
                if self.turn() == turn:
                    raise
        return 0, None

    def swap(self, turn: int, value: bytes) -> bool:
        """Set it, unless someone else has since `turn` was read."""
        try:
            self.folder.create(_name(turn + 1), value)
        except FileExistsError:
            return False
        turns = self._turns()
        # The last value stays too: a reader that is listing the folder now must find at least one.
        for old in turns:
            if old < max(turns) - 1:
                self.folder.remove(_name(old))
        return max(turns) == turn + 1

    def _turns(self) -> list[int]:
        return [int(name.removesuffix(".json")) for name in self.folder.names() if name.endswith(".json")]


def _name(turn: int) -> str:
    return f"{turn:010d}.json"
