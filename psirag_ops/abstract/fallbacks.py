"""Nodes that the model keeps failing on get an extractive abstract for this run, while they are few."""

from dataclasses import dataclass, field

from psirag_ops.abstract.extractive import ExtractiveWriter
from psirag_ops.abstract.frontier import Frontier, Job
from psirag_ops.errors import RefusedError

MAX_SHARE = 0.01


@dataclass
class Fallbacks:
    frontier: Frontier
    writer: ExtractiveWriter
    reasons: dict[str, str] = field(default_factory=dict)
    """By cache key."""
    _causes: int = 0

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
