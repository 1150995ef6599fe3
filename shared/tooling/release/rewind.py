"""Has Pub/Sub deliver again what a stream acknowledged, when its job ended before it could commit."""

from shared.tooling.release.jobs import Job, Launch, state
from shared.tooling.release.services import call

_SUBSCRIPTIONS = "pubsub.v1.projects.subscriptions"
# A seek acknowledges whatever was published before its time, and a backlog may be of any age.
_THE_BEGINNING = "2000-01-01T00:00:00Z"


def cut_short(ended: list[Job]) -> Job | None:
    """The job that ended last, unless it was drained."""
    last = max(ended, key=lambda job: job.get("currentStateTime", ""), default=None)
    return last if last and state(last) in ("CANCELLED", "FAILED") else None


def rewind(launch: Launch, job: Job, plan: bool) -> str:
    """Says what was done. The stream drops the messages that its table holds already."""
    name, subscriptions = launch.parameters["input_subscription"], launch.services.api(_SUBSCRIPTIONS)
    cause = f"the job {job['id']} ended as {state(job).lower()}"
    settings = call(subscriptions.get(subscription=name), name)
    if not (settings.get("retainAckedMessages") or settings.get("topicMessageRetentionDuration")):
        return (
            f"{cause}, and {name} keeps no acknowledged messages. Publish those of the job's last minutes again, "
            f"and run: gcloud pubsub subscriptions update {name} --retain-acked-messages"
        )
    if not plan:
        call(subscriptions.seek(subscription=name, body={"time": _THE_BEGINNING}), name)
    return f"{cause}, so {name} {'would deliver' if plan else 'delivers'} all that it retains again."
