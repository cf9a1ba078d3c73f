"""Turns a study that is a dict, with tables and functions in it, into one that names files."""

import pickle
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import date
from numbers import Number
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Any

import cloudpickle
import numpy as np

from abgate.study.callables import registered
from abgate.study.load import parse_study
from abgate.study.model import Study
from evaluation.settings import CustomEstimator, CustomMetric, DataError
from evaluation.workflow import obp, write_parquet

ORIGIN = "The study"
_CALL = "abgate.study.pickled:call"

Place = tuple[str, ...]


@contextmanager
def study_from(given: Mapping[str, Any]) -> Iterator[Study]:
    """Yield the study, with its tables saved for the block. Paths are from the working folder."""
    with TemporaryDirectory(prefix="abgate-") as folder, ExitStack() as plugins:
        logs = given.get("logs")
        feedback = logs.get("path", logs) if isinstance(logs, Mapping) else None
        content = _Writer(Path(folder), plugins, feedback).section({"name": "study", **given}, ())
        yield parse_study(content, ORIGIN, Path.cwd())


class _Writer:
    """Copies a study's content, and replaces each table or function by a saved file."""

    def __init__(self, folder: Path, plugins: ExitStack, feedback: object) -> None:
        self._folder, self._plugins, self._feedback = folder, plugins, feedback
        self._names: set[str] = set()

    def section(self, given: Mapping[Any, Any], place: Place) -> dict[str, Any]:
        section: dict[str, Any] = {}
        for key, value in given.items():
            is_location = place and key in ("path", "callable")
            own = self.value(value, place if is_location else (*place, str(key)))
            if is_location and isinstance(own, _Saved):
                if clashing := (own.keys() - {key}) & given.keys():
                    raise DataError(
                        f"{_title(place)} is in memory, so it takes no `{min(clashing)}`."
                    )
                section |= own
            else:
                section[str(key)] = own
        return section

    def value(self, given: Any, place: Place) -> Any:
        """Convert one value to what a study file would hold, where every scalar is text."""
        match given:
            case None | str():
                return given
            case bool() | np.bool_():
                return str(given).lower()
            case Number() | PurePath():
                return str(given)
            case date():
                return given.isoformat()
            case type() if issubclass(given, CustomEstimator | CustomMetric):
                return self.value(given(), place)
            case CustomEstimator() | CustomMetric():
                return self._plugins.enter_context(registered(given.name, given))
            case Mapping() if obp.is_feedback(given) and place == ("logs",):
                return self._table(obp.log_of(given), place)
            case Mapping():
                return self.section(given, place)
            case np.ndarray() if given.ndim > 1:
                column = "predicted_reward" if place[-1] == "predictions" else "probability"
                table = obp.table_of(given, self._feedback, column, _title(place))
                return _Saved(self._table(table, place), keys=[obp.ROUND])
            case list() | tuple() | np.ndarray():
                return [self.value(each, place) for each in given]
        return self._function(given, place) if callable(given) else self._table(given, place)

    def _table(self, given: object, place: Place) -> "_Saved":
        write_parquet(given, _title(place), file := self._file(place, "parquet"))
        return _Saved(path=str(file))

    def _function(self, function: object, place: Place) -> "_Saved":
        try:
            (file := self._file(place, "pickle")).write_bytes(cloudpickle.dumps(function))
        except (pickle.PicklingError, TypeError) as error:
            raise DataError(
                f"{_title(place)} runs in a process of its own, so it must pickle: {error}. Give "
                "its scores as a table instead."
            ) from None
        return _Saved(callable=_CALL, artifact=str(file))

    def _file(self, place: Place, suffix: str) -> Path:
        """Name a new file after its key in the study, since messages show the file's name."""
        own = place[1:] if place[0] == "candidates" else place
        name = re.sub(r"[^\w.-]+", "-", ".".join(own)).lstrip("._")[-60:]
        while name.lower() in self._names:
            name += "+"
        self._names.add(name.lower())
        return self._folder / f"{name}.{suffix}"


class _Saved(dict[str, Any]):
    """The settings that name the saved file of a table or function."""


def _title(place: Place) -> str:
    return ".".join(place)
