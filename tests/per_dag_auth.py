"""Airflow's simple auth manager knows no rights per DAG. Under this one, the user `only_north` has one DAG."""

from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager


class PerDag(SimpleAuthManager):
    def is_authorized_dag(self, *, user, details=None, **others):
        is_open = user.get_name() != "only_north" or not details or details.id in (None, "detl_north")
        return is_open and super().is_authorized_dag(user=user, details=details, **others)
