"""The pages under /detl/ in Airflow's web UI. They present what the other packages compute."""
