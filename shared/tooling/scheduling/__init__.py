"""Airflow's DAGs as plain data, and the downloads that their tasks make."""
