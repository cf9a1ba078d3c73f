"""The human-in-the-loop task. It writes the answer to the ledger itself: XCom can be forged."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.providers.standard.operators.hitl import HITLOperator
from airflow.sdk import Param, ParamsDict  # type: ignore[attr-defined]
from airflow.sdk.exceptions import AirflowSkipException

from abgate.airflow.runs import current_run
from abgate.airflow.studies import is_embedded, markdown_text
from abgate.report.wording import change

APPROVE, REJECT = "Approve", "Reject"


def assignees(reviewers: Sequence[str]) -> Any:
    return [{"id": user, "name": user} for user in reviewers]


class ReviewOperator(HITLOperator):
    # The subject and body hold users' text, so they are set at run time and never rendered.
    template_fields: Sequence[str] = ("index",)

    def __init__(self, *, group: str | None, index: Any, **kwargs: Any) -> None:
        # An answer that does not count raises, and the retry asks again.
        kwargs |= {"retries": 10, "retry_delay": timedelta(seconds=1), "execution_timeout": None}
        super().__init__(subject="Review", options=[APPROVE, REJECT], defaults=REJECT, **kwargs)
        self.group, self.index = group, index

    def execute(self, context: Any) -> None:
        from abgate.pipeline.review import open_review, reviewers_of

        run = current_run(self.group)
        deadline = None if is_embedded() else open_review(run, self.index)
        if deadline is None:
            raise AirflowSkipException("There is nothing to review.")
        decision, name = run.decision.read(), run.request.candidates[self.index]
        candidate = decision.candidates[name]
        is_override = candidate.verdict != "pass"
        question = "Launch its A/B test anyway?" if is_override else "Launch its A/B test?"
        self.subject = f"{name}: {candidate.verdict}. {question}"
        lines = [*candidate.reasons, *map(change, decision.overrides)]
        self.body = "\n\n".join(map(markdown_text, lines))
        if run.request.link:
            self.body += f"\n\n[Open the full report]({run.request.link})"
        comment = Param(
            "",
            type="string" if is_override else ["null", "string"],
            title="Reason" if is_override else "Comment",
            source="task",
        )
        self.params = ParamsDict({"comment": comment})
        self.assigned_users = assignees(reviewers_of(run.request))
        self.response_timeout = deadline - datetime.now(UTC)
        super().execute(context)

    def execute_complete(self, context: Any, event: dict[str, Any]) -> None:
        from abgate.pipeline.review import Answer, record_answer

        user = event.get("responded_by_user") or {}
        answer = Answer(
            user_id=user.get("id"),
            user_name=user.get("name"),
            approved=event.get("chosen_options") == [APPROVE],
            comment=str((event.get("params_input") or {}).get("comment") or "").strip(),
        )
        record_answer(current_run(self.group), self.index, answer)
