"""`psirag tune`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from psirag_ops.cli import options
from psirag_ops.cli.output import out, plain, print_json, table
from psirag_ops.errors import InputError

if TYPE_CHECKING:
    from psirag_ops.evaluate.tune import Tuning

_WRITTEN, _READ = 200, 500  # questions, unless --limit says


def tune(
    place: options.Place,
    dataset: Annotated[
        str | None, Argument(help="A BEIR folder. Without one, a language model writes the questions.")
    ] = None,
    split: Annotated[str, Option(metavar="NAME", help="Which file of qrels/ to fit to.")] = "test",
    limit: Annotated[
        int | None,
        Option(
            metavar="N", min=1, help=f"The most questions: the first {_READ}, or {_WRITTEN} written ones."
        ),
    ] = None,
    llm_url: options.LlmUrl = None,
    llm_model: options.LlmModel = None,
    groups: options.Groups = None,
    reset: Annotated[bool, Option("--reset", help="Go back to the default weights.")] = False,
    as_json: options.Json = False,
) -> None:
    """Fit the ranker to this corpus's questions, and keep the weights if they gain."""
    from psirag_ops.evaluate import tune as tuning
    from psirag_ops.evaluate.dataset import load_dataset
    from psirag_ops.evaluate.generate import write_questions
    from psirag_ops.evaluate.retrieval import absent_gold
    from psirag_ops.pipeline.maintain import store_ranker
    from psirag_ops.progress import Progress
    from psirag_ops.store.connect import work_folder

    settings, progress = place.settings(), Progress()
    work_folder(settings)  # storing needs it, so its absence must show before the work is done
    if reset:
        store_ranker(settings, None)
        print_json({"kept": False}) if as_json else out.print("The index has the default weights.")
        return
    with place.open(llm={"url": llm_url, "model": llm_model}) as opened, opened.view(groups or ()) as view:
        if dataset:
            data = load_dataset(dataset, split)
            data = replace(data, questions=data.questions[: limit or _READ])
            absent_gold(view, data)
        elif opened.settings.llm.url:
            with progress.bar("write questions", limit or _WRITTEN) as advance:
                data = write_questions(view, opened.settings.llm, limit or _WRITTEN, advance)
        else:
            raise InputError(
                "tuning needs questions; give DATASET, or --llm-url and --llm-model for a model to write them"
            )
        with progress.bar("tune", tuning.FOLDS + 2) as advance:
            result = tuning.tune(view, data, opened.settings.search, advance)
    if result.weights:
        store_ranker(settings, result.weights.to_json())
    if as_json:
        print_json(
            {
                "queries": result.questions,
                "labels": "given" if dataset else "model-labelled",
                "default": {"recall@5": result.default_recall, "ndcg@10": result.default_ndcg},
                "tuned": {"recall@5": result.tuned_recall, "ndcg@10": result.tuned_ndcg},
                "gain": result.tuned_recall - result.default_recall,
                "kept": bool(result.weights),
            }
        )
    else:
        _show(result, "questions" if dataset else data.name)


def _show(result: "Tuning", kind: str) -> None:
    scores = {
        "default": (result.default_recall, result.default_ndcg),
        "tuned, cross-validated": (result.tuned_recall, result.tuned_ndcg),
    }
    rows = [[label, *(f"{100 * share:.1f}" for share in shares)] for label, shares in scores.items()]
    out.print(table(["weights", "R@5", "nDCG@10"], rows))
    gain = f"{100 * (result.tuned_ndcg - result.default_ndcg):+.1f} ± {100 * result.ndcg_error:.1f}"
    verdict = (
        "The weights are stored with the index."
        if result.weights
        else "That is no clear gain in both scores, so the index is unchanged."
    )
    out.print(plain(f"\nnDCG@10 changes by {gain} on {result.questions:,} {kind}. {verdict}"), soft_wrap=True)
