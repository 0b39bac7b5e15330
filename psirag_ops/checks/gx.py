"""Evaluates a suite with Great Expectations, in memory and without the network."""

import gc
import threading
from functools import cache
from importlib.util import find_spec
from typing import Any

from psirag_ops.checks.suite import NAMED_ROWS, Between, Expectation, IsTrue, Suite, Unique, Verdict
from psirag_ops.errors import PsiragError

_validating = threading.Lock()  # a data source holds one active batch


def installed() -> bool:
    return find_spec("great_expectations") is not None


def version() -> str:
    return str(library().__version__)


def validate_with_gx(suite: Suite) -> list[Verdict]:
    frame = suite.facts.select(sorted({expectation.column for expectation in suite.expectations})).to_pandas()
    with _validating:
        batch = _batches().get_batch({"dataframe": frame})
        declared = [_translate(expectation, place) for place, expectation in enumerate(suite.expectations)]
        results = batch.validate(
            library().ExpectationSuite(name=suite.name, expectations=declared),
            result_format={"result_format": "SUMMARY", "partial_unexpected_count": NAMED_ROWS},
        ).results
    return [_verdict(result) for result in sorted(results, key=lambda r: r.expectation_config.meta["place"])]


def _translate(expectation: Expectation, place: int) -> Any:
    known = library().expectations
    shared = {"column": expectation.column, "description": expectation.meaning, "meta": {"place": place}}
    match expectation:
        case Unique():
            return known.ExpectColumnValuesToBeUnique(**shared)
        case Between(low=low, high=high):
            return known.ExpectColumnValuesToBeBetween(min_value=low, max_value=high, **shared)
        case IsTrue():
            return known.ExpectColumnValuesToBeInSet(value_set=[True], **shared)


def _verdict(result: Any) -> Verdict:
    if "unexpected_count" not in result.result:  # it records its own exceptions instead of raising them
        raise PsiragError(
            f"Great Expectations could not evaluate “{result.expectation_config.description}”: "
            f"{result.exception_info}. Install the `checks` extra again for a release that works with it"
        )
    return Verdict(result.result["unexpected_count"], result.result.get("partial_unexpected_index_list", []))


@cache
def library() -> Any:
    # The import makes millions of objects that all stay; looking for garbage among them takes a second.
    collecting = gc.isenabled()
    gc.disable()
    try:
        import great_expectations
    finally:
        if collecting:
            gc.enable()
    return great_expectations


def new_context(site: str | None = None) -> Any:
    """It keeps nothing on disk but Data Docs, in the folder `site`."""
    types = library().data_context.types.base
    backend = {"class_name": "TupleFilesystemStoreBackend", "base_directory": site}
    docs = {"class_name": "SiteBuilder", "store_backend": backend, "show_how_to_buttons": False}
    config = types.DataContextConfig(
        analytics_enabled=False,
        progress_bars=types.ProgressBarsConfig(globally=False),
        store_backend_defaults=types.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        data_docs_sites={"psirag": docs} if site else None,
    )
    return library().get_context(mode="ephemeral", project_config=config)


@cache
def _batches() -> Any:
    source = new_context().data_sources.add_pandas("psirag")
    return source.add_dataframe_asset("facts").add_batch_definition_whole_dataframe("all")
