"""Announces each step, and keeps the cause when one fails."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from abgate import mirror
from abgate.pipeline.progress import reported
from abgate.pipeline.run import Failure, Run
from evaluation.errors import DataError, safe_to_show


@contextmanager
def step(run: Run, title: str) -> Iterator[None]:
    """Run a block as a named step: report its progress, and save the cause if it fails."""
    # This attempt may succeed, and the last one's cause must not explain some later failure.
    with suppress(OSError, ValueError):
        if run.failure.read().step == title:
            mirror.remove(run.failure.path)
    try:
        with reported(title), _without_exit():
            yield
    except Exception as error:
        bad_input = isinstance(error, DataError)
        message = str(error) if bad_input else f"{type(error).__name__}: {error}"
        # On a full disk the cause is still worth more than the note about it.
        with suppress(OSError):
            shown, now = safe_to_show(message), datetime.now(UTC)
            run.failure.write(Failure(step=title, message=shown, bad_input=bad_input, at=now))
        raise


@contextmanager
def _without_exit() -> Iterator[None]:
    """Turn a plug-in's `exit()` into an error, since status 0 would look like a pass."""
    try:
        yield
    except SystemExit as error:
        raise DataError(f"A plug-in of the study called exit({error.code!r}).") from None


def last_failure(run: Run, since: datetime | None = None) -> Failure:
    """Read why a run failed, ignoring a cause from before `since`, when it was last started."""
    try:
        mirror.fetch_folder(run.folder)
    except ConnectionError as error:
        return Failure(step="A task", message=str(error), bad_input=False)
    if run.failure.exists():
        failure = run.failure.read()
        if since is None or (failure.at is not None and failure.at >= since):
            return failure
    return Failure(step="A task", message="It stopped without giving a cause.", bad_input=False)
