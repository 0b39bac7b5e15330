"""The stage that writes and embeds abstracts: in one task, or in shards and a last task for the top."""

from collections.abc import Callable, Container, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from psirag_ops.abstract import extractive
from psirag_ops.abstract.entries import ENTRIES, to_entries
from psirag_ops.abstract.estimate import Estimate, predict, rehearse
from psirag_ops.abstract.extractive import ExtractiveWriter
from psirag_ops.abstract.fallbacks import Fallbacks, refuse_many_rejected
from psirag_ops.abstract.frontier import Frontier
from psirag_ops.abstract.model import PROMPT, ModelWriter, system_prompt
from psirag_ops.abstract.schedule import Schedule
from psirag_ops.abstract.shards import assign_shards
from psirag_ops.abstract.waves import write_extracts
from psirag_ops.abstract.writer import EXTRACTIVE, Abstract, Cap
from psirag_ops.arrays import count_in
from psirag_ops.embed.describe import pinned_tokenizer
from psirag_ops.errors import DamagedError
from psirag_ops.folder import Folder
from psirag_ops.keys import digest
from psirag_ops.llm.budget import Budget
from psirag_ops.llm.errors import BudgetError
from psirag_ops.llm.meter import Meter
from psirag_ops.pipeline.retention import uses_of
from psirag_ops.pipeline.run import Run
from psirag_ops.progress import Advance
from psirag_ops.settings.llm import LlmSettings
from psirag_ops.store.manifest import EncoderInfo, Usage
from psirag_ops.store.nodes import abstract_text
from psirag_ops.tables import ABSTRACTS
from psirag_ops.work.cache import Cache, lookup
from psirag_ops.work.repair import matches_keys

_SHARDS = pa.schema([("node", pa.int64()), ("shard", pa.int32())])  # a node is its row in the tree
_FALLBACKS = pa.schema([("id", pa.string()), ("reason", pa.string())])
_EMBED_BATCH = 256
_REJECTED = "rejected"


def writer_name(settings: LlmSettings) -> str:
    return settings.model or EXTRACTIVE


def has_own_vectors(writer: str, builder: str) -> bool:
    """An extract's centroid retrieves as well as its own vector would, and needs no encoder.

    RAPTOR clusters abstracts by their own vectors.
    """
    return writer != EXTRACTIVE or builder == "raptor"


def writer_identity(settings: LlmSettings) -> str:
    """What decides an abstract besides its children and its cap. Where the model is served does not."""
    if not settings.model:
        return digest(EXTRACTIVE, extractive.VERSION)
    request = orjson.dumps(settings.request, option=orjson.OPT_SORT_KEYS).decode()
    return digest(settings.model, PROMPT, settings.instructions, request)


def abstract_cache(run: Run) -> Cache:
    """Encoders that count tokens alike share it."""
    tokenizer = run.pins.read(f"{run.encoder.revision}.tokenizer").decode()
    return run.cache(
        "abstracts", ENTRIES, writer_identity(run.settings.llm), str(_cap(run).tokens), tokenizer
    )


def estimate(run: Run) -> Estimate:
    frontier, cap, llm = _frontier(run), _cap(run), run.settings.llm
    return predict(frontier, cap, system_prompt(llm, cap)) if llm.model else rehearse(frontier, _capping(run))


def shard(run: Run, most: int) -> int:
    """Divides what is to be written into at most `most` shards, and returns how many."""
    frontier = _frontier(run)
    frontier.advance()
    shards = assign_shards(frontier, most)
    run.folder.write_table("shards.parquet", pa.table([list(shards), list(shards.values())], schema=_SHARDS))
    return len(set(shards.values()))


def abstract_shard(run: Run, number: int) -> None:
    shards, frontier = run.folder.read_table("shards.parquet"), _frontier(run)
    own = set(shards.filter(pc.field("shard") == number)["node"].to_pylist())
    # Other shards may hold budget that they will not use, or read a cache that needs repair.
    # The top runs alone, and finishes or refuses.
    with suppress(BudgetError, DamagedError):
        _write(run, frontier, own)
        _embed(run, frontier.table(sorted(own.difference(frontier.unwritten()))))


def abstract_top(run: Run) -> None:
    """Writes whatever is still missing, which gives nodes that failed in a shard a second chance."""
    frontier = _frontier(run)
    abstracts, reasons = _complete(run, frontier)
    failed = abstracts.select(["id", "key"]).filter(
        pc.is_in(abstracts["key"], pa.array(reasons, pa.string()))
    )
    fallbacks = pa.table(
        [failed["id"], [reasons[key] for key in failed["key"].to_pylist()]], schema=_FALLBACKS
    )
    run.folder.write_table("fallbacks.parquet", fallbacks)
    run.spend(Usage(fallbacks=len(fallbacks) - run.usage().fallbacks))  # this task may have run before
    if run.settings.llm.model and not run.confirmed:
        # Those that an earlier, refused run cached count too, and those of the live version do not.
        extracts = abstracts["key"].filter(pc.equal(abstracts["writer"], EXTRACTIVE))
        live = run.reusable("abstracts", "key", "writer") or ABSTRACTS.empty_table()
        accepted = live["key"].filter(pc.equal(live["writer"], EXTRACTIVE))
        refuse_many_rejected(len(extracts) - count_in(extracts, accepted), len(abstracts))
    run.folder.write_table("abstracts.parquet", abstracts)


def rejected(run: Run) -> list[dict[str, str]]:
    """The `id` and `reason` of each node whose abstracts this run rejected."""
    folder = run.folder / _REJECTED
    if not (keys := [name for name in folder.names() if "." not in name]):
        return []
    nodes = run.table("abstracts", "id", "key").filter(pc.field("key").isin(keys)).to_pylist()
    return [{"id": node["id"], "reason": folder.read(node["key"]).decode()} for node in nodes]


def restore(run: Run) -> None:
    """Put back what the cache has lost of the live version's abstracts, from its run's own copy."""
    cache, live = abstract_cache(run), run.live
    if not (live and run.previous and cache.folder.name in (uses_of(run.previous) or ())):
        return
    keys = run.previous.read_optional_table("abstracts.parquet", ["key"])
    if keys and len(cache.missing(keys["key"])) > live.usage.fallbacks:
        stored, cap = (
            run.previous.read_optional_table("abstracts.parquet") or ABSTRACTS.empty_table(),
            _cap(run),
        )
        rows = lookup(stored, "key", cache.missing(stored["key"])).filter(pc.field("writer") == live.writer)
        if matches_keys(rows):
            found = {
                row["key"]: cap.fit(row["text"], tuple(row["keywords"]), row["writer"])
                for row in rows.to_pylist()
            }
            cache.put(to_entries(found))


def write_abstracts(run: Run, nodes: pa.Table, written: pa.Table | None = None) -> pa.Table:
    """ABSTRACTS for `nodes`, embedded. A child is a leaf, an earlier row of `nodes`, or in `written`."""
    cap, given = _cap(run), {}
    if written is not None:
        for row in written.filter(pc.is_in(written["id"], pc.list_flatten(nodes["children"]))).to_pylist():
            given[row["id"]] = cap.fit(row["text"], tuple(row["keywords"]), row["writer"])
    return _complete(run, _frontier(run, nodes, given))[0]


def _cap(run: Run) -> Cap:
    return _capping(run)()


def _capping(run: Run) -> Callable[[], Cap]:
    return partial(_pinned_cap, run.pins, run.encoder, run.settings.tree.abstract_tokens)


def _pinned_cap(pins: Folder, encoder: EncoderInfo, most: int) -> Cap:
    tokenizer = pinned_tokenizer(pins, encoder.revision)
    special = tokenizer.num_special_tokens_to_add(is_pair=False)
    prompt = len(tokenizer.encode(encoder.document_prompt, add_special_tokens=False))
    return Cap(tokenizer, min(most, encoder.max_tokens - prompt - 1) - special)


def _frontier(
    run: Run, nodes: pa.Table | None = None, given: Mapping[str, Abstract] | None = None
) -> Frontier:
    restore(run)
    nodes = run.folder.read_table("tree.parquet") if nodes is None else nodes
    leaves = run.folder.read_table("leaves.parquet", ["id", "text_key", "tokens", "content"])
    weighted = run.settings.builder == "psi" and not run.settings.llm.model
    same_builder = run.live and run.live.builder == run.settings.builder
    earlier = run.reusable("abstracts", "id", "key", "text_key") if same_builder else None
    cache = abstract_cache(run)
    return Frontier(cache, nodes, leaves, run.leaf_texts, given or {}, weighted=weighted, earlier=earlier)


def _complete(run: Run, frontier: Frontier) -> tuple[pa.Table, Mapping[str, str]]:
    everything = range(len(frontier.keys))
    reasons = _write(run, frontier, everything)
    abstracts = frontier.table(everything)
    _embed(run, abstracts)
    return abstracts, reasons


def _write(run: Run, frontier: Frontier, own: Container[int]) -> Mapping[str, str]:
    """Returns why each fallback was needed, by cache key."""
    if not (ready := frontier.advance()):
        return {}
    with run.progress.bar("abstract", sum(node in own for node in frontier.unwritten())) as advance:
        if run.settings.llm.model:
            return _ask_model(run, frontier, ready, own, advance)
        for entries in write_extracts(frontier, ready, _capping(run), own):
            frontier.cache.put(entries)
            run.spend(Usage(abstracted=len(entries)))
            advance(len(entries))
    return {}


def _ask_model(
    run: Run, frontier: Frontier, ready: list[int], own: Container[int], advance: Advance
) -> Mapping[str, str]:
    cap, limit, meter = _cap(run), run.settings.refresh.max_tokens, Meter()
    fallbacks = Fallbacks(frontier, ExtractiveWriter(cap), (run.folder / _REJECTED).write, run.confirmed)
    with ExitStack() as stack:
        if limit is not None:
            meter = Budget(run.folder / "budget", limit)
            stack.callback(meter.release)
        writer = ModelWriter(run.settings.llm, cap, meter)
        stack.enter_context(writer.chat)
        embedder = stack.enter_context(_Embedder(run))  # the processor is idle while calls wait

        def store(abstracts: Mapping[str, Abstract]) -> None:
            frontier.cache.put(to_entries(abstracts))
            prompts, replies = meter.take()
            run.spend(Usage(abstracted=len(abstracts), prompt_tokens=prompts, completion_tokens=replies))
            embedder.offer([abstract.text for abstract in abstracts.values()])

        Schedule(frontier, writer, fallbacks, store, advance, own).run(ready)
    return fallbacks.reasons


def _embed(run: Run, abstracts: pa.Table) -> None:
    if not has_own_vectors(writer_name(run.settings.llm), run.settings.builder):
        return
    rows = lookup(abstracts, "text_key", run.vectors.cache.missing(abstracts["text_key"]))
    texts = list(map(abstract_text, rows["text"].to_pylist(), rows["keywords"].to_pylist()))
    with run.progress.bar("embed", len(texts)) as advance:
        _embed_texts(run, texts, advance)


def _embed_texts(run: Run, texts: Sequence[str], advance: Advance = lambda _: None) -> None:
    if texts:
        run.spend(Usage(embedded=run.vectors.embed(texts, advance)))


class _Embedder(ThreadPoolExecutor):
    """Embeds in the background as far as it keeps up, a batch at a time, so that it can stop soon."""

    def __init__(self, run: Run) -> None:
        super().__init__(1, "embed-abstracts")
        self._run = run
        self._texts: list[str] = []
        self._batch: Future[None] | None = None

    def offer(self, texts: Sequence[str]) -> None:
        self._texts += texts
        if len(self._texts) >= _EMBED_BATCH and (self._batch is None or self._batch.done()):
            self._batch = self.submit(_embed_texts, self._run, self._texts[-_EMBED_BATCH:])
            del self._texts[-_EMBED_BATCH:]
