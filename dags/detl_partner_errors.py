"""Shows a faulty partner as an import error. Airflow stops every DAG of a file that has one, hence a second file."""

from pathlib import Path

from detl.orchestration.dags import check_partners

check_partners(Path(__file__).parents[1])
