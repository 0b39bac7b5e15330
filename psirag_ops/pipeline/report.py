"""What a run tells its user."""

import pyarrow as pa

from psirag_ops.abstract.estimate import Estimate
from psirag_ops.checks.report import Quality
from psirag_ops.pipeline import journal
from psirag_ops.pipeline.abstracts import rejected, writer_name
from psirag_ops.pipeline.changes import Difference
from psirag_ops.pipeline.checks import quality
from psirag_ops.pipeline.custom_checks import warnings
from psirag_ops.pipeline.run import Run
from psirag_ops.search.history import Changes
from psirag_ops.settings.stored import changed_settings
from psirag_ops.store.manifest import Frozen, Manifest

REPORT = "report.json"


class Skipped(Frozen):
    source: str
    reason: str


class Fallback(Frozen):
    id: str
    reason: str


class _Outcome(Frozen):
    added: int
    changed: int
    deleted: int
    skipped: list[Skipped]
    opened: list[str]
    """Documents that gain readers, because the run was confirmed."""
    warnings: list[str]
    """Expectations of the definition's own suites that failed, and are not critical."""
    changed_settings: list[str]
    encoder: str
    writer: str


class Plan(_Outcome):
    abstracts_to_write: int
    estimated_prompt_tokens: int
    estimated_completion_tokens: int
    changes: Changes
    """The same by name."""
    refusal: str | None
    """Why `index` would stop, unless it is confirmed."""


class Report(_Outcome):
    version: int
    published: bool
    """False when the live version already matched the source and settings."""
    documents: int
    chunks: int
    abstracts: int
    layers: tuple[int, ...]
    repaired: list[str]
    """Damaged files, whose contents this run made again."""
    embedded: int
    """Chunks and abstracts that this run encoded."""
    abstracted: int
    reused: float
    """The share of the abstracts that this run did not have to write."""
    prompt_tokens: int
    completion_tokens: int
    fallbacks: list[Fallback]
    """Nodes that the model kept failing on. They have extractive abstracts until a later run succeeds."""
    rejected: list[Fallback]
    """Nodes whose abstracts failed their checks twice in this run. They keep extractive ones."""
    quality: Quality | None
    seconds: dict[str, float]


def make_plan(run: Run, difference: Difference, estimate: Estimate, refusal: str | None) -> Plan:
    return Plan(
        **dict(_outcome(run, difference)),
        abstracts_to_write=estimate.abstracts,
        estimated_prompt_tokens=estimate.prompt_tokens,
        estimated_completion_tokens=estimate.completion_tokens,
        changes=Changes.of(
            pa.concat_tables([journal.changed(run, run.table("documents")), journal.skipped(run)])
        ),
        refusal=refusal,
    )


def make_report(run: Run, live: Manifest, difference: Difference) -> Report:
    published, usage = not run.live or live.version != run.live.version, run.usage()
    failed = run.folder.read_table("fallbacks.parquet").to_pylist() if usage.fallbacks else []
    return Report(
        **live.model_dump(include={"version", "documents", "chunks", "layers"}),
        **dict(_outcome(run, difference)),
        **usage.model_dump(exclude={"fallbacks"}),
        published=published,
        abstracts=live.abstracts,
        repaired=run.damage(),
        reused=max(0.0, 1 - usage.abstracted / live.abstracts) if live.abstracts else 1.0,
        fallbacks=[Fallback(**row) for row in failed],
        rejected=[Fallback(**row) for row in rejected(run)],
        quality=quality(run) if published else None,
        seconds={stage: round(seconds, 3) for stage, seconds in run.progress.seconds.items()},
    )


def _outcome(run: Run, difference: Difference) -> _Outcome:
    stored = run.live.definition if run.live else None
    return _Outcome(
        **dict(difference.changes),
        skipped=run.table("skipped", "source", "reason").to_pylist(),
        opened=list(difference.opened) if run.confirmed else [],
        changed_settings=changed_settings(stored.settings, difference.definition.settings) if stored else [],
        warnings=warnings(run),
        encoder=run.encoder.model,
        writer=writer_name(run.settings.llm),
    )
