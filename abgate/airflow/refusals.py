"""Puts Airflow's refusal of a trigger in the form's own words, in place of a regular expression."""

import json
import re
from typing import Any

_TRIGGER = re.compile(r"/api/v2/dags/abgate-[^/]+/dagRuns$")
_MISMATCH = re.compile(r"Invalid input for param (\w+): (.*?) does not match '\(\?#(.*?)\)")
_TITLE = re.compile(r"'title': '([^'\\\n]+)'[,}]")


def in_plain_words(detail: str) -> str:
    """Reword Airflow's error on a form field with the advice that opens the field's pattern."""
    if not (mismatch := _MISMATCH.match(detail)):
        return detail
    (field, value, advice), title = mismatch.groups(), _TITLE.search(detail)
    return f"{f'{title[1]} ({field})' if title else field} cannot be {value}. {advice}."


class PlainRefusals:
    """ASGI middleware that rewords a 400 to the trigger of a study's DAG, and nothing else."""

    def __init__(self, app: Any) -> None:
        self._app = app

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope.get("method") != "POST" or not _TRIGGER.search(scope["path"]):
            await self._app(scope, receive, send)
            return
        messages: list[Any] = []

        async def hold(message: Any) -> None:
            messages.append(message)

        await self._app(scope, receive, hold)
        for message in _reworded(*messages) if messages[0].get("status") == 400 else messages:
            await send(message)


def _reworded(start: Any, *parts: Any) -> list[Any]:
    try:
        detail = json.loads(b"".join(part["body"] for part in parts))["detail"]
        body = json.dumps({"detail": in_plain_words(detail)}).encode()
    except (ValueError, KeyError, TypeError):
        # Another plugin may have answered in a form of its own.
        return [start, *parts]
    headers = [header for header in start["headers"] if header[0] != b"content-length"]
    headers.append((b"content-length", str(len(body)).encode()))
    return [start | {"headers": headers}, {"type": "http.response.body", "body": body}]
