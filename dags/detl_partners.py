"""One Airflow DAG for each file in include/partners/."""

from pathlib import Path

from detl.orchestration.dags import partner_dags

globals().update(partner_dags(Path(__file__).parents[1]))
