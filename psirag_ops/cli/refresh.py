"""The commands that change an index: `index`, `plan`, `rollback` and `gc`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

from psirag_ops.cli.options import Json, LlmModel, LlmUrl, Place
from psirag_ops.cli.output import err, out, plain, print_json, table

if TYPE_CHECKING:
    from psirag_ops.pipeline.report import Plan, Report, Skipped

Source = Annotated[str | None, Argument(help="A file, folder or fsspec URL that holds the whole corpus.")]
EmbedModel = Annotated[
    str | None, Option("--embed-model", metavar="NAME", help="A sentence-transformers model, or its folder.")
]
Builder = Annotated[str | None, Option("--builder", metavar="psi|raptor", help="How the tree is shaped.")]
Engine = Annotated[str | None, Option("--engine", metavar="local|spark", help="Where the stages run.")]
Budget = Annotated[
    int | None, Option("--token-budget", metavar="N", help="The most language-model tokens to spend.")
]
Yes = Annotated[bool, Option("--yes", "-y", help="Go ahead even if a gate would refuse.")]

_LISTED = 10


def index(
    place: Place,
    flags: Context,
    source: Source = None,
    embed_model: EmbedModel = None,
    llm_url: LlmUrl = None,
    llm_model: LlmModel = None,
    builder: Builder = None,
    engine: Engine = None,
    token_budget: Budget = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    from psirag_ops.pipeline.refresh import plan, refresh
    from psirag_ops.progress import Progress

    settings = place.settings(
        source=source,
        embed={"model": embed_model},
        llm={"url": llm_url, "model": llm_model},
        refresh={"max_tokens": token_budget},
        builder=builder,
        engine=engine,
    )
    if flags.info_name == "plan":
        planned = plan(settings, Progress(), confirmed=yes)
        print_json(planned.model_dump()) if as_json else _print_plan(planned)
        return
    report = refresh(settings, Progress(), confirmed=yes)
    print_json(report.model_dump()) if as_json else _print_report(report)
    seconds = {**report.seconds, "total": sum(report.seconds.values())}
    err.print(table(["stage", "seconds"], [(stage, f"{value:,.1f}") for stage, value in seconds.items()]))


def rollback(place: Place, as_json: Json = False) -> None:
    """Make the previous version live again, in every store."""
    from psirag_ops.pipeline.rollback import roll_back

    done = roll_back(place.settings())
    if as_json:
        print_json(done.model_dump())
        return
    renumbered = f", as version {done.version} with today's readers" if done.version != done.restored else ""
    out.print(f"Version {done.replaced} is rolled back. Version {done.restored} is live again{renumbered}.")


def gc(place: Place, as_json: Json = False) -> None:
    """Remove old versions and unused cache entries now. No rollback is possible afterwards."""
    from psirag_ops.pipeline.upkeep import collect_garbage

    done = collect_garbage(place.settings())
    if as_json:
        print_json(done.model_dump())
        return
    removed = ", ".join(map(str, done.removed_versions)) or "none"
    out.print(f"Version {done.version} is kept. Removed: {removed}. Freed {done.freed_bytes / 1e6:,.1f} MB.")


def _print_plan(plan: "Plan") -> None:
    _print_skipped(plan.skipped)
    out.print(f"Documents: {plan.added:,} added, {plan.changed:,} changed, {plan.deleted:,} deleted")
    out.print(plain(f"Abstracts to write: {plan.abstracts_to_write:,} ({plan.writer})"))
    out.print(
        f"Estimated tokens: {plan.estimated_prompt_tokens:,} in prompts, "
        f"{plan.estimated_completion_tokens:,} in replies"
    )
    if plan.refusal:
        out.print(plain(f"`psirag index` would refuse: {plan.refusal}", "yellow"), soft_wrap=True)


def _print_report(report: "Report") -> None:
    _print_skipped(report.skipped)
    totals = f"{report.documents:,} documents, {report.chunks:,} chunks, {report.abstracts:,} abstracts"
    verdict = "Published version {}" if report.published else "Nothing changed since version {}"
    lines = [f"{verdict.format(report.version)}: {totals} ({report.writer})"]
    if report.published:
        lines += [
            f"Documents: {report.added:,} added, {report.changed:,} changed, {report.deleted:,} deleted",
            f"Work: {report.embedded:,} texts embedded, {report.abstracted:,} abstracts written, "
            f"{report.reused:.0%} of the abstracts reused",
            f"Nodes per layer: {', '.join(f'{count:,}' for count in report.layers) or 'none'}",
        ]
    if report.prompt_tokens:
        lines.append(f"Tokens: {report.prompt_tokens:,} in prompts, {report.completion_tokens:,} in replies")
    if report.fallbacks:
        lines.append(
            f"The model failed on {len(report.fallbacks):,} nodes, which have extractive abstracts until the "
            f"next run: {report.fallbacks[0].reason}"
        )
    out.print(plain("\n".join(lines)), soft_wrap=True)


def _print_skipped(skipped: Sequence["Skipped"]) -> None:
    for each in skipped[:_LISTED]:
        out.print(plain(f"Skipped {each.source}: {each.reason}", "yellow"), soft_wrap=True)
    if len(skipped) > _LISTED:
        out.print(plain(f"Skipped {len(skipped) - _LISTED:,} more; --json lists them all", "yellow"))
