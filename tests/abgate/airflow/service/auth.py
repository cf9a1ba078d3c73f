from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager


class PerDagAuthManager(SimpleAuthManager):
    """Stands in for a team's per-DAG permissions: "outsider" may read one study's DAG."""

    def is_authorized_dag(self, *, user, details=None, **request):
        if user.username == "outsider" and details and details.id != "abgate-hasty":
            return False
        return super().is_authorized_dag(user=user, details=details, **request)
