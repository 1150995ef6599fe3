"""A DAG for each file in flows/."""

from collections.abc import Iterator

from shared.common.errors import MedallionError, explain
from shared.flows import Flow
from shared.tooling.flows.project import flow_files
from shared.tooling.flows.release import name_of
from shared.tooling.release.environment import Environment
from shared.tooling.scheduling.model import RUN_ID, Dag, Param, Task


def flow_dags(env: Environment | None) -> Iterator[Dag]:
    """They run when triggered. A faulty file gets a DAG that fails and says why."""
    for path in flow_files():
        try:
            flow = Flow.read(path)
        except MedallionError as error:
            broken = Task(id="broken", args=("flow", "check", str(path)))
            cause = explain(error).partition("\n")[0]
            yield Dag(id=f"flow_{path.stem}", description=f"Broken: {cause}", tasks=(broken,), retries=0)
            continue
        params = {name: Param(description=description) for name, description in _described(flow)}
        args = ["launch", str(path), f"--env={env.name}", "--wait"] if env else ["run", str(path)]
        flags = {name: f"--set={name}=" for name in params}
        task = Task(id=flow.name, args=("flow", *args, f"--run_id={RUN_ID}"), params=flags)
        yield Dag(id=name_of(flow), description=flow.description, tasks=(task,), params=params)


def _described(flow: Flow) -> Iterator[tuple[str, str]]:
    """Airflow stores a trigger's parameters, so those that may be secret are not among them."""
    for node in flow.nodes:
        for name, field in type(node.step).model_fields.items():
            if field.repr and name != "dataset_name":
                yield f"{node.id}.{name}", field.description or ""
