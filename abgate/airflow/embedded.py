"""Runs a study's real DAG in this process, on an Airflow of its own that lasts for one run."""

import os
import shutil
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from abgate import home, mirror
from abgate.airflow.settings import common_settings, dags_folder
from abgate.files import publish, scratch_file, write_atomically
from abgate.pipeline.run import Run
from abgate.study.names import gate_dag_id
from abgate.study.request import run_id

# Settings that only say where connections come from. Any other could point at a team's Airflow.
_INHERITED = ("AIRFLOW__SECRETS__", "AIRFLOW__SMTP__")


def run_dag(study_path: Path, study_name: str) -> tuple[Run, bool]:
    """Run a study's DAG. Return the run, whose folder has Airflow's log, and if it succeeded."""
    with TemporaryDirectory(prefix="abgate-airflow-") as airflow_home:
        log, database = Path(airflow_home, "airflow.log"), Path(airflow_home, "airflow.db")
        _configure(Path(airflow_home), study_path)
        with _output_to(log):
            _create_database(database)
            from airflow.dag_processing.dagbag import DagBag

            bag = DagBag(dags_folder())
            if bag.import_errors:
                raise RuntimeError(f"The DAG file failed to load: {bag.import_errors}")
            now = datetime.now(UTC)
            dag_run = bag.dags[gate_dag_id(study_name)].test(run_after=now, logical_date=now)
        run = Run(mirror.fetch_folder(home.runs() / run_id(now, dag_run.dag_id, dag_run.run_id)))
        write_atomically(run.folder / log.name, log.read_bytes())
        # dag.test() returns a failed run without raising.
        return run, dag_run.state == "success"


def _configure(airflow_home: Path, study_path: Path) -> None:
    for name in [name for name in os.environ if name.startswith(("AIRFLOW__", "AIRFLOW_CONFIG"))]:
        if not name.startswith(_INHERITED):
            del os.environ[name]
    os.environ.update(common_settings(airflow_home, study_path), ABGATE_EMBEDDED="1")


def _create_database(database: Path) -> None:
    """Copy a cached, migrated database for this run, so that concurrent runs share nothing."""
    empty = home.home() / "cache" / f"airflow-{version('apache-airflow-core')}.db"
    if empty.exists() and _is_whole(empty):
        shutil.copyfile(empty, database)
        return
    from airflow.utils.db import upgradedb

    upgradedb()
    with scratch_file(empty.parent) as scratch:
        with closing(sqlite3.connect(database)) as source:
            source.execute("VACUUM INTO ?", [str(scratch)])
        publish(scratch, empty)


def _is_whole(database: Path) -> bool:
    """Whether a SQLite file is undamaged and has tables."""
    with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(database)) as opened:
        has_tables = opened.execute("SELECT count(*) FROM sqlite_master").fetchone() != (0,)
        return bool(has_tables and opened.execute("PRAGMA quick_check").fetchone() == ("ok",))
    return False


@contextmanager
def _output_to(log: Path) -> Iterator[None]:
    """Redirect descriptors 1 and 2, which Airflow logs straight to, into a file."""
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    streams = sys.stdout, sys.stderr
    with log.open("ab") as file:
        for descriptor in saved:
            os.dup2(file.fileno(), descriptor)
    try:
        yield
    finally:
        sys.stdout, sys.stderr = streams
        for stream, (descriptor, original) in zip(streams, saved.items(), strict=True):
            stream.flush()
            os.dup2(original, descriptor)
            os.close(original)
