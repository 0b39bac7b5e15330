"""Users' own Great Expectations suites, and the Data Docs that show their results."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import pyarrow as pa

from psirag_ops.checks import gx
from psirag_ops.errors import InputError, needs_extra
from psirag_ops.folder import Folder

DATA_DOCS = "data-docs"
_NAMED_ROWS = 3

Rows = Callable[[Collection[str]], pa.Table]
"""Is given the columns that the suites name, and returns a table with at least `id`."""


class Failure(NamedTuple):
    blocks: bool
    message: str


def read_suite(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the suite {path} ({error.strerror}); check `[checks]`") from None


def validate_own(suites: Mapping[str, tuple[Sequence[Path], Rows]], reports: Folder) -> list[Failure]:
    """`suites` has the files and the rows for each kind of table. Data Docs go below `reports`."""
    with needs_extra("checks"):
        library = gx.library()
    failures = []
    with TemporaryDirectory(prefix="psirag-") as site:
        context = gx.new_context(site)
        source = context.data_sources.add_pandas("psirag")
        for kind, (paths, rows) in suites.items():
            loaded = [_load(library, path) for path in paths]
            named = {str(value) for suite in loaded for value in _arguments(suite)}
            frame = rows(named).to_pandas()
            batch = source.add_dataframe_asset(kind).add_batch_definition_whole_dataframe("all")
            for number, (path, suite) in enumerate(zip(paths, loaded, strict=True), 1):
                suite.name = f"{kind}-{number}-{path.stem}"
                check = library.ValidationDefinition(
                    name=suite.name, data=batch, suite=context.suites.add(suite)
                )
                run = context.validation_definitions.add(check).run
                results = run(batch_parameters={"dataframe": frame}, result_format="SUMMARY").results
                failures += [_failure(path, each, frame) for each in results if not each.success]
        context.build_data_docs()
        for file in filter(Path.is_file, Path(site).rglob("*")):
            (reports / DATA_DOCS / file.parent.relative_to(site).as_posix()).write(
                file.name, file.read_bytes()
            )
    return failures


def _load(library: Any, path: Path) -> Any:
    try:
        expectations = json.loads(read_suite(path))["expectations"]
        suite, parse = (
            library.ExpectationSuite(path.stem),
            library.expectations.expectation_configuration.ExpectationConfiguration,
        )
        for each in expectations:  # given to the constructor, one of an unknown type would be passed over
            suite.add_expectation(parse(**each | {"id": None}).to_domain_obj())
        return suite
    except InputError:
        raise
    except Exception as error:  # it has no one base class for what it refuses
        cause = " ".join(str(error).split())[:300]
        raise InputError(
            f"{path} is not a suite as `ExpectationSuite.to_json_dict` writes it: {cause}"
        ) from None


def _arguments(suite: Any) -> Iterator[Any]:
    for expectation in suite.expectations:
        for key, value in expectation.configuration.kwargs.items():
            if key.startswith("column"):
                yield from value if isinstance(value, list | set) else [value]


def _failure(path: Path, result: Any, frame: Any) -> Failure:
    """It names rows and never quotes them, since logs have more readers than documents do."""
    config, found = result.expectation_config, result.result
    column = config.kwargs.get("column")
    if count := found.get("unexpected_count"):
        ids = frame["id"].iloc[found.get("partial_unexpected_index_list", [])[:_NAMED_ROWS]]
        how = f"fails for {count:,} of {len(frame):,} rows: {', '.join(map(repr, ids))}"
    elif column and column not in frame:
        how = "fails, since no row has that column"
    else:
        how = "fails" if found else "could not be evaluated"
    what = config.description or config.type + (f" on {column}" if column else "")
    return Failure(config.severity == "critical", f"{path.name}: “{what}” {how}")
