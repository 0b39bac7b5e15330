"""Refusals that keep a bad version from being published. The user's confirmation lifts them."""

from psirag_ops.errors import InputError, RefusedError
from psirag_ops.folder import Folder
from psirag_ops.pipeline.changes import Difference
from psirag_ops.pipeline.run import Run
from psirag_ops.store.embedded import EmbeddedPublisher

_CONFIRM = "If that is intended, run again with --yes"
_EXAMPLES = 3


def rolled_back(work: Folder) -> Folder:
    """Holds an empty file named by the fingerprint of each version rolled back since the last publish."""
    return work / "rolled-back"


def objection(run: Run, difference: Difference, served: int = 0) -> str | None:
    """Why this corpus should not replace the live one. `served` counts the documents on the servers."""
    if run.confirmed:
        return None
    before = run.live.documents if run.live else 0
    if not difference.documents:
        skipped = run.folder.read_table("skipped.parquet")
        reasons = "".join(f"; {row['source']}: {row['reason']}" for row in skipped[:_EXAMPLES].to_pylist())
        more = f"; and {len(skipped) - _EXAMPLES:,} more" if len(skipped) > _EXAMPLES else ""
        return f"the source is empty: it has no readable document{reasons}{more}. {_CONFIRM}"
    for lost, total in (difference.lost, before), (served - difference.documents, served):
        if 2 * lost > total:
            return f"the source has lost {lost:,} of its {total:,} documents, more than half. {_CONFIRM}"
    if rolled_back(run.work).exists(difference.fingerprint):
        return (
            "the source and settings are just those of a version that was rolled back. "
            "Mend the source, or run again with --yes to publish it anyway"
        )
    return None


def check_canaries(run: Run, version: int) -> None:
    """Compare the staged version's recall with the live one's."""
    settings = run.settings.refresh
    if settings.canaries is None or run.live is None or run.confirmed:
        return
    from psirag_ops.evaluate.dataset import load_dataset
    from psirag_ops.evaluate.retrieval import score_retrieval

    dataset, folder = load_dataset(settings.canaries), EmbeddedPublisher(run.work)
    recalls, failures = [], []
    for each in (run.live.version, version):
        try:
            recalls.append(
                score_retrieval(folder.view(each), dataset, run.settings.search, timed=False).recall[5]
            )
        except InputError as error:  # it has none of the gold documents
            recalls.append(0.0)
            failures.append(error)
    if len(failures) == len(recalls):
        raise failures[0]
    before, after = recalls
    if before - after > settings.canary_drop:
        raise RefusedError(
            f"Recall@5 on the canary queries would drop from {before:.3f} to {after:.3f}, so version "
            f"{run.live.version} stays live. {_CONFIRM}"
        )
