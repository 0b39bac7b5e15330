"""What a run tells its user."""

from psirag_ops.pipeline.checks import Quality, quality
from psirag_ops.pipeline.run import Run
from psirag_ops.store.manifest import Changes, Manifest, Record


class Skipped(Record):
    source: str
    reason: str


class Fallback(Record):
    id: str
    reason: str


class Plan(Record):
    added: int
    changed: int
    deleted: int
    skipped: list[Skipped]
    abstracts_to_write: int
    estimated_prompt_tokens: int
    estimated_completion_tokens: int
    writer: str
    refusal: str | None
    """Why `index` would stop, unless it is confirmed."""


class Report(Record):
    version: int
    published: bool
    """False when the live version already matched the source and settings."""
    documents: int
    chunks: int
    abstracts: int
    layers: tuple[int, ...]
    writer: str
    added: int
    changed: int
    deleted: int
    skipped: list[Skipped]
    embedded: int
    """Chunks and abstracts that this run encoded."""
    abstracted: int
    reused: float
    """The share of the abstracts that this run did not have to write."""
    prompt_tokens: int
    completion_tokens: int
    fallbacks: list[Fallback]
    """Nodes that the model kept failing on. They have extractive abstracts until a later run succeeds."""
    quality: Quality | None
    seconds: dict[str, float]


def skipped(run: Run) -> list[Skipped]:
    return [
        Skipped(**row) for row in run.folder.read_table("skipped.parquet", ["source", "reason"]).to_pylist()
    ]


def make_report(run: Run, live: Manifest) -> Report:
    published, usage = live.run == run.id, run.usage()
    failed = run.folder.read_table("fallbacks.parquet").to_pylist() if usage.fallbacks else []
    return Report(
        **live.model_dump(include={"version", "documents", "chunks", "layers", "writer"}),
        **dict(live.changes if published else Changes()),
        **usage.model_dump(exclude={"fallbacks"}),
        published=published,
        abstracts=live.abstracts,
        skipped=skipped(run),
        reused=max(0.0, 1 - usage.abstracted / live.abstracts) if live.abstracts else 1.0,
        fallbacks=[Fallback(**row) for row in failed],
        quality=quality(run) if published else None,
        seconds={stage: round(seconds, 3) for stage, seconds in run.progress.seconds.items()},
    )
