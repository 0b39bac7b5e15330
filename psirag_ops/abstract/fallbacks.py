"""Extracts that stand in for a model's abstracts.

A node that the model fails on has one for this run. One whose abstracts fail their checks has it for good.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from psirag_ops.abstract.extractive import ExtractiveWriter
from psirag_ops.abstract.frontier import Frontier, Job
from psirag_ops.abstract.writer import Abstract
from psirag_ops.errors import RefusedError

MAX_SHARE = 0.01
_FEW_REJECTED = 10


def refuse_many_rejected(rejected: int, total: int) -> None:
    if rejected > max(_FEW_REJECTED, total / 2):
        raise RefusedError(
            f"{rejected:,} of the model's {total:,} abstracts failed their checks twice. Use a larger model "
            "or other llm.instructions, or run again with --yes to publish extracts in their place"
        )


@dataclass
class Fallbacks:
    frontier: Frontier
    writer: ExtractiveWriter
    rejected: Callable[[str, str], None]
    """Is told each cache key whose abstracts were rejected, and why."""
    confirmed: bool
    reasons: dict[str, str] = field(default_factory=dict)
    """By cache key."""
    _causes: int = 0
    _rejections: int = 0

    def reject(self, job: Job, fault: str) -> Abstract:
        """The extract to cache."""
        self._rejections += 1
        self.rejected(job.key, fault)
        return self.writer.write(job.children())

    def check_share(self, written: int) -> None:
        """So that a run stops before it has paid for a whole tree that the model cannot write."""
        if not self.confirmed:
            refuse_many_rejected(self._rejections, written)

    def add(self, job: Job, reason: str) -> None:
        """Refuses beyond 1% of the nodes, except for one node and those above it, which quote its text."""
        frontier = self.frontier
        below = (frontier.keys[child] for child in frontier.inner_children(job.node))
        self._causes += self.reasons.keys().isdisjoint(below)
        self.reasons[job.key] = reason
        total = len(frontier.keys) + len(frontier.given)
        if len(self.reasons) > MAX_SHARE * total and self._causes > 1:
            raise RefusedError(
                f"the model failed on {len(self.reasons):,} of {total:,} nodes, more than {MAX_SHARE:.0%}; "
                f"on the last, {reason}. Finished abstracts are kept: check the model, and run again"
            )
        frontier.aside[job.key] = self.writer.write(job.children())
