"""Reads a policy that is given in Python, in any of the forms that a study has."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cache
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from evaluation.data.schemas import LOGGED_ROW
from evaluation.engines.base import Stored
from evaluation.engines.duck import DuckEngine
from evaluation.errors import DataError, choices
from evaluation.notebook import obp
from evaluation.notebook.arguments import listed, renames
from evaluation.policies.spec import Exploration
from evaluation.workflow.frames import frame_input
from evaluation.workflow.functions import OUTPUT, outputs, requests_of
from evaluation.workflow.inputs import ColumnInput, KeyedInput, PolicyInput, TableInput
from evaluation.workflow.log import Log

_EXPLORING = ("epsilon", "temperature", "shortlist")
# By the key that marks each form, the others that it may have.
_FORMS = {
    "path": ("columns", "keys", *_EXPLORING, "weights"),
    "column": tuple(each.name for each in fields(ColumnInput))[1:],
    "callable": _EXPLORING,
}
_RANGES: Mapping[str, tuple[str, Callable[[Any], bool]]] = {
    "epsilon": ("from 0 to 1", lambda value: 0 <= value <= 1),
    "unlogged_mass": ("from 0 to 1", lambda value: 0 <= value <= 1),
    "temperature": ("above 0", lambda value: 0 < value < math.inf),
    "shortlist": ("a whole number from 1", lambda value: value >= 1 and value % 1 == 0),
}


def is_one_policy(given: object) -> bool:
    return not isinstance(given, Mapping) or bool(_FORMS.keys() & given.keys())


@dataclass
class Policies:
    """Notes, as it reads them, what they need of the log. `log` is set before any is used."""

    engine: DuckEngine
    feedback: object
    features: Sequence[str]
    keys: list[str] = field(default_factory=list)
    numbers: list[str] = field(default_factory=list)
    numbered: bool = False
    log: Log | None = None

    def read(self, given: object, title: str, keys: Sequence[str] | None = None) -> PolicyInput:
        settings = _settings(given, title)
        if "column" in settings:
            names = (settings.get(key) for key in ("column", "prefix_column", "slate_column"))
            self.numbers += filter(None, names)
            return ColumnInput(**settings)
        stated = {key: settings[key] for key in (*_EXPLORING, "weights") if key in settings}
        stated |= {"shortlist": int(stated["shortlist"])} if "shortlist" in stated else {}
        how = Exploration(**stated) if stated else None
        if "callable" in settings:
            return KeyedInput(self._output(settings["callable"], title), how)
        keys = listed(settings["keys"]) if "keys" in settings else keys
        columns = renames(settings.get("columns"))
        table = self.table(settings["path"], title, "probability", keys=keys, columns=columns)
        return KeyedInput(table, how)

    def table(self, given: object, title: str, of_array: str, **reading: Any) -> TableInput:
        """`of_array` names the column that an array's values make."""
        if isinstance(given, np.ndarray):
            given = obp.table_of(given, self.feedback, of_array, title)
            reading = {"keys": [obp.ROUND]}
        self.keys += reading.get("keys") or ()
        return frame_input(self.engine, given, title, **reading)

    def _output(self, function: Callable[[Any], object], title: str) -> TableInput:
        @cache
        def scored() -> Stored:
            assert self.log, "A function is called once the log is read."
            requests = self.engine.arrow(requests_of(self.log.sound, self.features))
            output = pa.concat_tables([OUTPUT.empty_table(), *outputs(function, requests, title)])
            return frame_input(self.engine, output, title).open()

        if not callable(function):
            raise DataError(f"{title}: `callable` must be a function of the requests.")
        self.numbered, title = True, f"The function given as {title}"
        return TableInput(self.engine, scored, title, [title], keys=[LOGGED_ROW])


def _settings(given: object, title: str) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        form = "column" if isinstance(given, str) else "callable" if callable(given) else "path"
        return {form: given}
    form = next((form for form in _FORMS if form in given), "")
    if not form:
        raise DataError(
            f"{title} needs one of the keys {', '.join(_FORMS)}. A table goes in `path`."
        )
    settings = {key: value for key, value in given.items() if value is not None or key == form}
    for key, value in settings.items():
        if key not in (form, *_FORMS[form]):
            raise DataError(
                f"{title} with `{form}` has no key {key!r}. {choices(str(key), _FORMS[form])}"
            )
        if key in _RANGES and not (isinstance(value, Real) and _RANGES[key][1](value)):
            raise DataError(f"{title}: {key} is {value!r}, but must be {_RANGES[key][0]}.")
        if key.endswith("column") and not isinstance(value, str):
            raise DataError(f"{title}: `{key}` must be the name of a column of the log.")
    return settings
