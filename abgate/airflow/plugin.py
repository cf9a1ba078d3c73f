"""The Airflow plugin: abgate's pages, the review reconciler and readable trigger errors."""

from typing import Any

from airflow.plugins_manager import AirflowPlugin

from abgate.airflow.refusals import PlainRefusals


async def _pages(scope: Any, receive: Any, send: Any) -> None:
    # Every Airflow process loads plugins, and only the API server should pay for the pages.
    from abgate.pages.app import app

    await app(scope, receive, send)


class _Reconciler:
    """Runs the reconciler while the API server lives. Only middleware sees it start and stop."""

    def __init__(self, app: Any) -> None:
        self._app = app

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] != "lifespan":
            await self._app(scope, receive, send)
            return
        from abgate.airflow.reconcile import reconciling

        with reconciling():
            await self._app(scope, receive, send)


def _view(name: str, href: str, destination: str, route: str) -> dict[str, str]:
    return {"name": name, "href": href, "destination": destination, "url_route": route}


class AbgatePlugin(AirflowPlugin):
    name = "abgate"
    fastapi_apps = [{"app": _pages, "url_prefix": "/abgate", "name": "abgate"}]  # noqa: RUF012
    fastapi_root_middlewares = [  # noqa: RUF012
        {"middleware": _Reconciler, "name": "abgate reviews"},
        {"middleware": PlainRefusals, "name": "abgate triggers"},
    ]
    external_views = [  # noqa: RUF012
        _view("Decisions", "abgate/", "nav", "abgate"),
        _view("Decision", "abgate/run?dag={DAG_ID}&run={RUN_ID}", "dag_run", "decision"),
    ]
