"""Going back to the previous version, for no reader whom either version excludes."""

from collections import Counter

from psirag_ops.errors import PsiragError
from psirag_ops.pipeline import journal
from psirag_ops.pipeline.access import remember_deleted, restricted
from psirag_ops.pipeline.definition import bound_by, pattern_tables
from psirag_ops.pipeline.gates import rolled_back
from psirag_ops.pipeline.maintain import maintaining
from psirag_ops.pipeline.publish import switch
from psirag_ops.pipeline.revoke import with_readers
from psirag_ops.settings.load import Settings
from psirag_ops.store.manifest import Changes, Frozen


class RolledBack(Frozen):
    version: int
    """Now live: `restored` itself, or a new version with its contents if readers have changed since."""
    restored: int
    replaced: int


def roll_back(settings: Settings) -> RolledBack:
    with maintaining(settings) as (run, store, status):
        live = status.manifest
        target = next((each for each in status.versions if each.version == live.previous), None)
        if target is None:
            raise PsiragError(f"no version before {live.version} is kept, so there is none to roll back to")
        documents, tables = (
            run.documents_of(target),
            [*pattern_tables(live.definition), run.settings.reader_patterns],
        )
        narrower, restored = restricted(documents, run.before, tables), target
        if narrower is not None or store.verify(target.version, thorough=False):
            restored = with_readers(run, store, target, narrower or documents)
        definition = target.definition or live.definition
        entries = journal.changed(run, narrower or documents, "is not in the version that was restored")
        counts = Counter(entries["change"].to_pylist())
        restored = restored.model_copy(
            update={
                "definition": definition and bound_by(definition, tables),
                "rolled_back": live.version,
                "changes": Changes(**{kind: counts[kind] for kind in Changes.model_fields}),
                "skipped_file": live.skipped_file,  # it is about the source, which is as it was
            }
        )
        remember_deleted(run, documents)
        rolled_back(run.work).write(live.fingerprint or "damaged", live.settings_hash)
        switch(run, store, restored, status.refreshed, changes_file=entries)
        rolled_back(run.work).remove(target.fingerprint or "damaged")
        return RolledBack(version=restored.version, restored=target.version, replaced=live.version)
