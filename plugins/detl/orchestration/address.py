"""Where detl's pages are in Airflow's web UI."""

from urllib.parse import urlsplit

from airflow.configuration import conf

PREFIX = "/detl"


def airflow_address() -> str:
    """Without the host, so that it holds under whichever name a browser knows the server by."""
    return urlsplit(conf.get("api", "base_url", fallback="") or "").path.rstrip("/")


def web_address() -> str:
    return f"{airflow_address()}{PREFIX}/"
