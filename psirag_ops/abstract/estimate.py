"""What writing a tree's missing abstracts would cost, without calling the model."""

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow.compute as pc

from psirag_ops.abstract.entries import from_entries
from psirag_ops.abstract.frontier import Frontier
from psirag_ops.abstract.waves import write_extracts
from psirag_ops.abstract.writer import Cap
from psirag_ops.keys import digest
from psirag_ops.work.cache import lookup

_TYPICAL_FILL = 0.65  # of the cap, until the model has written something
_FRAMING_TOKENS = 16  # that a chat template puts around a prompt, or JSON around a reply
_NUMBER_TOKENS = 2  # before a child, less the encoder's special tokens, which the prompt lacks


@dataclass(frozen=True)
class Estimate:
    abstracts: int
    prompt_tokens: int = 0
    completion_tokens: int = 0


def rehearse(frontier: Frontier, cap: Callable[[], Cap]) -> Estimate:
    """An extract often survives a change beneath it, sparing the nodes above; only writing it tells."""
    ready = frontier.advance()
    if len(frontier.unwritten()) == len(frontier.keys):
        return Estimate(len(_distinct_unwritten(frontier)))
    for entries in write_extracts(frontier, ready, cap, range(len(frontier.keys))):
        frontier.aside.update(from_entries(entries))
    return Estimate(len(frontier.aside))


def predict(frontier: Frontier, cap: Cap, system_prompt: str) -> Estimate:
    """Counts in the encoder's tokens, and scales by what the cached abstracts cost in the model's."""
    frontier.advance()
    if not (calls := _distinct_unwritten(frontier)):
        return Estimate(0)
    columns = ["key", "tokens", "prompt_tokens", "completion_tokens"]
    cached = lookup(frontier.cache.get(list(filter(None, frontier.keys)), columns), "key", frontier.keys)
    typical = pc.mean(cached["tokens"]).as_py() or _TYPICAL_FILL * cap.tokens
    tokens = (
        pc.fill_null(cached["tokens"], round(typical)).to_pylist() + frontier.leaves["tokens"].to_pylist()
    )
    overhead = cap.count(system_prompt) + _FRAMING_TOKENS

    def prompts(nodes: list[int]) -> int:
        return sum(overhead + sum(tokens[c] + _NUMBER_TOKENS for c in frontier.children(n)) for n in nodes)

    def on_abstracts(node: int) -> bool:
        return min(frontier.children(node)) < len(frontier.keys)

    spent = cached["prompt_tokens"].to_pylist()
    paid = [node for node, count in enumerate(spent) if count]
    total = 0.0
    for kind in (False, True):  # chunks and abstracts each have their own ratio between the two counts
        alike = [node for node in paid if on_abstracts(node) == kind] or paid
        scale = sum(spent[node] for node in alike) / prompts(alike) if alike else 1.0
        total += scale * prompts([node for node in calls if on_abstracts(node) == kind])
    reply = pc.sum(cached["completion_tokens"]).as_py() / len(paid) if paid else typical + _FRAMING_TOKENS
    return Estimate(len(calls), round(total), round(reply * len(calls)))


def _distinct_unwritten(frontier: Frontier) -> list[int]:
    """Partitions may hold the same texts, and then share their abstracts."""
    shapes = frontier.keys + frontier.leaves["text_key"].to_pylist()
    unwritten = frontier.unwritten()
    for node in unwritten:
        shapes[node] = shapes[node] or digest(*[shapes[child] for child in frontier.children(node)])
    return list({shapes[node]: node for node in unwritten}.values())
