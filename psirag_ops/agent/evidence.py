"""What a question's searches have found, and which of it the next prompt has room for."""

from collections.abc import Sequence

from psirag_ops.agent.prompts import estimate_tokens, passage_line
from psirag_ops.search.context import Piece


class Evidence:
    def __init__(self) -> None:
        self._found: dict[str, Piece] = {}
        self._searches: list[list[str]] = []
        self._kept: list[str] = []

    def __bool__(self) -> bool:
        return bool(self._found)

    def add(self, pieces: Sequence[Piece]) -> None:
        """One search's pieces, best first. Of a piece that an earlier search cut short, the longer stays."""
        for piece in pieces:
            self._found[piece.id] = max(self._found.get(piece.id, piece), piece, key=lambda p: len(p.text))
        self._searches.append([piece.id for piece in pieces])

    def keep(self, pieces: Sequence[Piece]) -> None:
        """The model wants to see these again."""
        self._kept = [piece.id for piece in pieces] + self._kept

    def within(self, room: int) -> list[Piece]:
        """In the order found. Kept passages get up to half of the room, then the newest search chooses."""
        tokens = {node: estimate_tokens(passage_line(100, piece)) for node, piece in self._found.items()}
        chosen: set[str] = set()
        used = 0
        latest, *earlier = reversed(self._searches)
        for nodes, limit in (self._kept, room // 2), *((n, room) for n in (latest, self._kept, *earlier)):
            for node in nodes:
                if node not in chosen and used + tokens[node] <= limit:
                    chosen.add(node)
                    used += tokens[node]
        return [piece for node, piece in self._found.items() if node in chosen]
