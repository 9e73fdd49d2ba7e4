"""The Airflow side: generated DAGs and a local Airflow."""
