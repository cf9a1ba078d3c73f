"""Limits the pages to logged-in users, and each user to the studies whose DAGs they may read."""

from typing import Annotated, Literal
from urllib.parse import urlencode

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import AccessView, DagAccessEntity
from airflow.api_fastapi.core_api.security import GetUserDep, requires_access_dag
from fastapi import Depends, HTTPException, Request
from fastapi.responses import PlainTextResponse, RedirectResponse, Response

from abgate.ledger.verdicts import study_dags
from abgate.study.names import gate_dag_id


class Reader:
    """The logged-in user, with the studies that they may read."""

    def __init__(self, request: Request, user: GetUserDep) -> None:
        self._request, self._user = request, user
        self.id = str(user.get_id())
        # The path that Airflow is served under, which is empty unless a proxy adds one.
        self.root = str(request.scope["root_path"]).removesuffix("/abgate")
        self.studies = [
            study
            for study, dags in study_dags().items()
            if all(self.may_read(dag) for dag in dags or [gate_dag_id(study)])
        ]

    def may_read(self, dag_id: str) -> bool:
        return self._may("GET", None, dag_id)

    def may_read_import_errors(self) -> bool:
        manager = get_auth_manager()
        return manager.is_authorized_view(access_view=AccessView.IMPORT_ERRORS, user=self._user)

    def may_answer(self, dag_id: str, reviewers: list[str]) -> bool:
        """Whether to show the review form. Airflow checks again when it is sent."""
        named = not reviewers or self.id in reviewers
        return named and self._may("PUT", DagAccessEntity.HITL_DETAIL, dag_id)

    def _may(
        self, method: Literal["GET", "PUT"], entity: DagAccessEntity | None, dag_id: str
    ) -> bool:
        try:
            requires_access_dag(method, entity, dag_id)(self._request, self._user)
        except HTTPException:
            return False
        return True


ReaderDep = Annotated[Reader, Depends()]


async def refuse(request: Request, error: Exception) -> Response:
    """Answer an HTTP error. A browser is sent to log in and back, so that emailed links work."""
    status, detail = getattr(error, "status_code", 500), getattr(error, "detail", "")
    if status in (401, 403) and "text/html" in request.headers.get("accept", ""):
        back = request.url.path + (f"?{request.url.query}" if request.url.query else "")
        return RedirectResponse(f"{get_auth_manager().get_url_login()}?{urlencode({'next': back})}")
    return PlainTextResponse(detail, status)
