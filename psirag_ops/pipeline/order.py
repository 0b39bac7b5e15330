"""The stages of a refresh, in order, for the command line and the DAG alike. Every DAG parse imports this."""

from typing import NamedTuple


class Stage(NamedTuple):
    name: str
    function: str
    """In this package. It takes the run, and `arguments`."""
    timed_as: str
    arguments: tuple[str, ...] = ()
    distributed: bool = False
    """It gives tasks to the engine."""


def _check(what: str) -> Stage:
    return Stage(f"check_{what}", "checks:check", "check", (what,))


STAGES = {
    stage.name: stage
    for stage in (
        Stage("scan", "refresh:detect_changes", "read", distributed=True),
        Stage("chunk", "chunks:chunk", "chunk", distributed=True),
        _check("chunks"),
        Stage("embed", "chunks:embed", "embed", distributed=True),
        _check("vectors"),
        Stage("pairs", "shape:pairs", "pairs", distributed=True),
        Stage("tree", "shape:tree", "tree"),
        _check("tree"),
        Stage("abstract_top", "abstracts:abstract_top", "abstract"),
        _check("abstracts"),
        Stage("publish", "publish:publish", "publish", distributed=True),
        Stage("clean_up", "refresh:clean_up", "clean up"),
    )
}


def stages(first: str, last: str) -> list[str]:
    """The names from `first` to `last`, both included."""
    names = list(STAGES)
    return names[names.index(first) : names.index(last) + 1]
