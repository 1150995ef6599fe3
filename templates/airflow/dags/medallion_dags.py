"""An Airflow DAG for each that `medallion dags` describes. Adding a domain or a pipeline needs no edit here."""

import json
import subprocess
from datetime import timedelta
from typing import Any

import pendulum
from airflow.sdk import DAG, CronTriggerTimetable, DeadlineAlert, DeadlineReference, Param, SyncCallback
from medallion_alerts import deadline_missed, task_failed
from medallion_tasks import COMMAND, PIPELINE_COMMANDS, PROJECT, MedallionOperator, MedallionSensor, RefusedFiles

# Each may be left empty, and the pipeline's own default then holds.
TYPES = {
    "text": ["null", "string", "number"],
    "flag": ["null", "boolean"],
    "list": ["null", "array", "string", "number"],
}
DAY = Param(None, type=["null", "string"], format="date", description="The day to load. Default: the run's own.")


def build(spec: dict[str, Any]) -> DAG:
    params = {
        name: Param(None, type=TYPES[each["kind"]], description=each["description"])
        for name, each in spec["params"].items()
    }
    if any("{day}" in arg for task in spec["tasks"] for arg in task["args"]):
        params = {"day": DAY, **params}
    with DAG(
        spec["id"],
        description=spec["description"],
        schedule=spec["schedule"] and CronTriggerTimetable(spec["schedule"], timezone=spec["zone"]),
        start_date=pendulum.datetime(2000, 1, 1, tz=spec["zone"]),  # Earlier runs than this would have no tasks.
        catchup=False,
        max_active_runs=1,  # A table has one writer.
        params=params,
        tags=["medallion"],
        deadline=DeadlineAlert(
            DeadlineReference.DAGRUN_QUEUED_AT,
            timedelta(seconds=spec["deadline"]),
            SyncCallback(deadline_missed, {"dag_id": spec["id"]}),
        ),
        default_args={
            "retries": spec["retries"],
            "retry_delay": timedelta(minutes=1),
            "retry_exponential_backoff": 2,
            "execution_timeout": timedelta(seconds=spec["timeout"]),
            "on_failure_callback": task_failed,
        },
    ) as dag:
        for task in spec["tasks"]:
            common = {"task_id": task["id"], "spec": task, "zone": spec["zone"]}
            if task["every"]:
                MedallionSensor(**common, mode="reschedule", poke_interval=task["every"], timeout=task["timeout"])
            else:
                MedallionOperator(**common)
        for task in spec["tasks"]:
            dag.get_task(task["id"]).set_upstream([dag.get_task(name) for name in task["after"]])
        if runs := [dag.get_task(task["id"]) for task in spec["tasks"] if task["args"][0] in PIPELINE_COMMANDS]:
            RefusedFiles(task_id="refused_files").set_upstream(runs)
    return dag


described = subprocess.run([*COMMAND, "dags", "--format=json"], cwd=PROJECT, capture_output=True, text=True)
if described.returncode:
    raise RuntimeError(f"`medallion dags` failed: {described.stderr}")
globals().update({f"dag_{spec['id']}": build(spec) for spec in json.loads(described.stdout)})
