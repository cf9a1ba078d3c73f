"""Builds Great Expectations' Data Docs from the suites and results that a run saved."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from validations.library import great_expectations, own_context


def build_data_docs(folders: Sequence[Path], site: Path) -> Path:
    """Returns the index page."""
    settings = {
        "class_name": "SiteBuilder",
        "store_backend": {"class_name": "TupleFilesystemStoreBackend", "base_directory": str(site)},
        "site_index_builder": {"class_name": "DefaultSiteIndexBuilder"},
        "show_how_to_buttons": False,
    }
    with own_context() as context:
        context.add_data_docs_site("abgate", settings)
        for folder in folders:
            _load(context, folder)
        context.build_data_docs()
    return site / "index.html"


def _load(context: Any, folder: Path) -> None:
    from great_expectations.core import RunIdentifier
    from great_expectations.core import expectation_validation_result as results
    from great_expectations.data_context.types import resource_identifiers as keys

    import validations.expectations  # noqa: F401

    saved, found = (json.loads((folder / f"{n}.json").read_bytes()) for n in ("suite", "result"))
    suite = context.suites.add(great_expectations().ExpectationSuite(**saved))
    run = RunIdentifier(**found["meta"]["run_id"])
    key = keys.ValidationResultIdentifier(keys.ExpectationSuiteIdentifier(suite.name), run, "log")
    result = results.expectationSuiteValidationResultSchema.load(found)
    context.validation_results_store.set(key, result)
