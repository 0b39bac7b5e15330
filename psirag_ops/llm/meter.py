"""Counts the tokens that calls spend, failed calls included."""

import threading


class Meter:
    """Thread-safe. Every `reserve` is followed by one `settle`."""

    def __init__(self) -> None:
        self._lock = threading.Condition()
        self._prompt_tokens = self._completion_tokens = 0

    def reserve(self, most: int) -> None:
        """Before a call that can spend `most` tokens. A meter with a limit may wait here, or refuse."""

    def settle(self, most: int, spent: tuple[int, int] | None) -> None:
        """`spent` is the prompt's and the reply's tokens, or None if the call was lost on its way."""
        if spent:
            with self._lock:
                self._prompt_tokens += spent[0]
                self._completion_tokens += spent[1]

    def take(self) -> tuple[int, int]:
        """Prompt and reply tokens since the last `take`."""
        with self._lock:
            spent = self._prompt_tokens, self._completion_tokens
            self._prompt_tokens = self._completion_tokens = 0
        return spent
