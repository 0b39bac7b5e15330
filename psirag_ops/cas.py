"""A small value that changes by compare-and-swap, on any file system that can create a file exclusively."""

import time
from contextlib import suppress
from dataclasses import dataclass

import orjson
import xxhash

from psirag_ops.errors import DamagedError
from psirag_ops.folder import Folder

_DIGITS = 16  # of a checksum
_WRITE_SECONDS = 2.0  # a file that stays empty for this long was left by a killed process


@dataclass(frozen=True)
class CasValue:
    """Each value is a numbered JSON file, and the highest number is the current one.

    Creating `N.json` decides a race. `N.copy` then repeats the value under a checksum, so that
    damage to either file loses nothing.
    """

    folder: Folder

    def read(self) -> tuple[int, bytes | None]:
        """The value and its number. Raises `DamagedError` rather than give an outdated one."""
        while True:
            numbers = self._numbers()
            try:
                values = ((number, value) for number in reversed(numbers) if (value := self._value(number)))
                return next(values, (0, None))
            except FileNotFoundError as error:
                if self._numbers() == numbers:
                    raise DamagedError(str(self.folder)) from error

    def swap(self, number: int, value: bytes) -> bool:
        """Set it, unless someone else has since `number` was read."""
        try:
            self.folder.create(_name(number + 1), value)
        except FileExistsError:
            return self._is_abandoned(number + 1) and self.swap(number + 1, value)
        if (numbers := self._numbers())[-1] != number + 1:
            return False
        self.folder.write(_name(number + 1, "copy"), _checked(value))
        # The last value stays too: a reader that is listing the folder now must find at least one.
        for old in numbers[:-2]:
            self.folder.remove(_name(old, "copy"))
            self.folder.remove(_name(old))
        return True

    def latest(self) -> int:
        """The number to swap from, to replace a value whatever it is."""
        return max(self._numbers(), default=0)

    def damage(self) -> list[str]:
        """The files of the current value that disagree with it."""
        number, value = self.read()
        expected = {_name(number): value, _name(number, "copy"): _checked(value or b"")}
        present = expected.keys() & self.folder.names()
        return [
            f"{self.folder}/{name}" for name in sorted(present) if self.folder.read(name) != expected[name]
        ]

    def _value(self, number: int) -> bytes | None:
        """None if the file has been created and not yet written."""
        copy = None
        with suppress(FileNotFoundError):
            if (copy := self.folder.read(_name(number, "copy"))) == _checked(copy[_DIGITS:]):
                return copy[_DIGITS:]
        value = self.folder.read(_name(number))
        if not copy or value == copy[_DIGITS:] or _checked(value).startswith(copy[:_DIGITS]):
            with suppress(orjson.JSONDecodeError):
                orjson.loads(value)
                return value
        # Format 1 has no copies, and wrote each file whole, so there an empty file is a damaged one.
        if value or copy is not None or not (number == 1 or ".copy" in "".join(self.folder.names())):
            raise DamagedError(f"{self.folder}/{_name(number)}")
        return None

    def _is_abandoned(self, number: int) -> bool:
        deadline = time.monotonic() + _WRITE_SECONDS
        with suppress(FileNotFoundError):
            while self._value(number) is None:
                if time.monotonic() > deadline:
                    return True
                time.sleep(0.01)
        return False

    def _numbers(self) -> list[int]:
        stems = {name.partition(".")[0] for name in self.folder.names() if name.endswith((".json", ".copy"))}
        return sorted(int(stem) for stem in stems if stem.isdigit())


def _checked(value: bytes) -> bytes:
    return xxhash.xxh3_64_hexdigest(value).encode() + value


def _name(number: int, kind: str = "json") -> str:
    return f"{number:010d}.{kind}"
