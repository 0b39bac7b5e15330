"""The commands that change an index: `index`, `plan`, `rollback`, `gc`, `verify` and `drop`."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

from psirag_ops.cli.inspect import print_changes
from psirag_ops.cli.options import Json, LlmModel, LlmUrl, Place
from psirag_ops.cli.output import err, out, plain, print_json, table
from psirag_ops.errors import PsiragError

if TYPE_CHECKING:
    from psirag_ops.pipeline.report import Plan, Report

Source = Annotated[str | None, Argument(help="A file, folder or fsspec URL that holds the whole corpus.")]
EmbedModel = Annotated[
    str | None, Option("--embed-model", metavar="NAME", help="A sentence-transformers model, or its folder.")
]
EmbedUrl = Annotated[
    str | None, Option("--embed-url", metavar="URL", help="A server that embeds with it, ending in /v1.")
]
Builder = Annotated[str | None, Option("--builder", metavar="psi|raptor", help="How the tree is shaped.")]
Engine = Annotated[str | None, Option("--engine", metavar="local|spark", help="Where the stages run.")]
Budget = Annotated[
    int | None, Option("--token-budget", metavar="N", help="The most language-model tokens to spend.")
]
Yes = Annotated[
    bool, Option("--yes", "-y", help="Confirm what would be refused, and let documents gain readers.")
]

_LISTED = 10


def index(
    place: Place,
    flags: Context,
    source: Source = None,
    embed_model: EmbedModel = None,
    embed_url: EmbedUrl = None,
    llm_url: LlmUrl = None,
    llm_model: LlmModel = None,
    builder: Builder = None,
    engine: Engine = None,
    token_budget: Budget = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    from psirag_ops.pipeline.definition import load_definition
    from psirag_ops.pipeline.refresh import plan, refresh
    from psirag_ops.progress import Progress

    settings = load_definition(
        **vars(place),
        source=source,
        embed={"model": embed_model, "url": embed_url},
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
    """Make the previous version live again, for no reader whom either version excludes."""
    from psirag_ops.pipeline.rollback import roll_back

    done = roll_back(place.settings())
    if as_json:
        print_json(done.model_dump())
        return
    renumbered = f", as version {done.version} with today's readers" if done.version != done.restored else ""
    out.print(f"Version {done.replaced} is rolled back. Version {done.restored} is live again{renumbered}.")


def gc(place: Place, as_json: Json = False) -> None:
    """Remove old versions and unused cache entries now. No rollback is possible afterwards."""
    from psirag_ops.pipeline.maintain import collect_garbage

    done = collect_garbage(place.settings())
    if as_json:
        print_json(done.model_dump())
        return
    removed = ", ".join(map(str, done.removed_versions)) or "none"
    out.print(f"Version {done.version} is kept. Removed: {removed}. Freed {done.freed_bytes / 1e6:,.1f} MB.")


def verify(place: Place, as_json: Json = False) -> None:
    """Read every kept version and cache, and run every check. The next `index` repairs what is damaged."""
    from psirag_ops.pipeline import maintain

    done = maintain.verify(place.settings())
    if as_json:
        print_json(done.model_dump())
    if done.damaged:
        raise PsiragError(
            "\n  ".join(["these are damaged; run `psirag index` to make them again:", *done.damaged])
        )
    if not as_json:
        out.print(f"Version {done.version}, the other kept versions and the caches are sound.")


def drop(place: Place, yes: Yes = False, as_json: Json = False) -> None:
    """Remove a corpus for good: from the servers, and with --index its work folder's files too."""
    from psirag_ops.pipeline import maintain

    removed = maintain.drop(place.settings(), confirmed=yes)
    print_json({"removed": removed}) if as_json else out.print(plain(f"Removed {removed}."), soft_wrap=True)


def _print_plan(plan: "Plan") -> None:
    print_changes(plan.changes)
    _print_notices(plan)
    out.print(f"Documents: {plan.added:,} added, {plan.changed:,} changed, {plan.deleted:,} deleted")
    out.print(plain(f"Abstracts to write: {plan.abstracts_to_write:,} ({plan.writer})"))
    out.print(
        f"Estimated tokens: {plan.estimated_prompt_tokens:,} in prompts, "
        f"{plan.estimated_completion_tokens:,} in replies"
    )
    if plan.refusal:
        out.print(plain(f"`psirag index` would refuse: {plan.refusal}", "yellow"), soft_wrap=True)


def _print_report(report: "Report") -> None:
    _print_some([f"Skipped {each.source}: {each.reason}" for each in report.skipped])
    _print_notices(report)
    _print_some([f"Repaired {path}, which was damaged or missing" for path in report.repaired])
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
    if report.published and report.version == 1:
        lines.append(f"Encoder: {report.encoder}")
    if report.prompt_tokens:
        lines.append(f"Tokens: {report.prompt_tokens:,} in prompts, {report.completion_tokens:,} in replies")
    if report.fallbacks:
        lines.append(
            f"The model failed on {len(report.fallbacks):,} nodes, which have extractive abstracts until the "
            f"next run: {report.fallbacks[0].reason}"
        )
    for reason, count in Counter(each.reason for each in report.rejected).most_common():
        lines.append(f"Extracts stand in for {count:,} of the model's abstracts, because {reason}")
    out.print(plain("\n".join(lines)), soft_wrap=True)


def _print_notices(outcome: "Plan | Report") -> None:
    _print_some([f"Warning from {line}" for line in outcome.warnings])
    _print_some([f"Confirmed new readers for {name}" for name in outcome.opened])
    if outcome.changed_settings:
        out.print(plain(f"Settings changed: {', '.join(outcome.changed_settings)}"), soft_wrap=True)


def _print_some(lines: list[str]) -> None:
    more = [f"And {len(lines) - _LISTED:,} more; --json lists them all"] * (len(lines) > _LISTED)
    for line in lines[:_LISTED] + more:
        out.print(plain(line, "yellow"), soft_wrap=True)
