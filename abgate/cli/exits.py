"""The exit codes, and the command class that turns an error into one."""

import sys
from enum import IntEnum

import click

from evaluation.errors import DataError, safe_to_show


class ExitCode(IntEnum):
    OK = 0
    UNEXPECTED = 1
    BAD_INPUT = 2
    NOT_PASSED = 3
    INCONCLUSIVE = 4
    BLOCKED = 5
    INTERRUPTED = 130


class Command(click.Command):
    """A command whose errors are one message with no secrets. Returning None means success."""

    def invoke(self, ctx: click.Context) -> ExitCode:
        try:
            return super().invoke(ctx) or ExitCode.OK
        except DataError as error:
            warn(f"abgate: {error}")
            return ExitCode.BAD_INPUT
        except OSError as error:
            warn(f"abgate: {error}")
        # A plug-in that exited with status 0 would look like a pass.
        except (Exception, SystemExit) as error:
            if sys.flags.dev_mode:
                raise
            cause = f"{type(error).__name__}: {str(error)[:2000]}"
            warn(f"abgate: unexpected {cause}\nPYTHONDEVMODE=1 shows where it happened.")
        return ExitCode.UNEXPECTED


def warn(message: str) -> None:
    """Print to standard error, without secrets or a terminal's escape codes."""
    print(safe_to_show(message), file=sys.stderr, flush=True)
