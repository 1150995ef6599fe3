"""Launches, through Google's clients."""

import pytest

from shared.tooling.release.deploy import deploy
from tests.shared.tooling.release.test_deploy import edited

BRONZE = "yahoo_bronze_stream"
STREAM = ("launch", BRONZE, "--input_mode", "stream")


@pytest.fixture(autouse=True)
def deployed(services, template_of):
    list(deploy(template_of(BRONZE), services))


def states(google):
    return [job["state"] for job in google.jobs]


def test_a_launch_carries_the_environment_and_the_flags(cloud, google, env_file):
    overrides = "{workers: {max_workers: 7}, options: {symbols: [MSFT, NVDA], interval: 1d}}"
    env_file.write_text(f"{env_file.read_text()}workers: {{public_ips: false}}\npipelines: {{{BRONZE}: {overrides}}}")

    assert cloud("launch", BRONZE, "--interval", "5m", "--reload", "--input_path", "gs://b/1", "gs://b/2")[0] == 0

    launch = google.jobs[0]["launch"]
    assert launch["parameters"] | {"run_id": ""} == {
        "warehouse": "bigquery://test-project",
        "staging": "gs://test-staging/frames",
        "location": "US",
        "symbols": "MSFT,NVDA",
        "interval": "5m",
        "reload": "true",
        "input_path": "gs://b/1,gs://b/2",
        "run_id": "",
    }
    runtime = launch["environment"]
    assert (runtime["maxWorkers"], runtime["ipConfiguration"]) == (7, "WORKER_IP_PRIVATE")
    assert runtime["serviceAccountEmail"] == "the-worker@test-project.iam.gserviceaccount.com"
    assert runtime["sdkContainerImage"] == google.read_json(launch["containerSpecGcsPath"])["image"]


def test_a_repeated_launch_joins_the_active_job(cloud, google):
    cloud("launch", BRONZE)

    assert cloud("launch", BRONZE, "--wait")[0] == 0
    assert states(google) == ["DONE"]


def test_a_run_id_launches_once_but_a_new_launch_starts_a_new_job(cloud, google):
    for _ in range(2):
        assert cloud("launch", BRONZE, "--run_id", "monday", "--wait")[0] == 0
    assert states(google) == ["DONE"]

    for _ in range(2):
        cloud("launch", BRONZE, "--wait")
    assert states(google) == ["DONE"] * 3


def test_a_failed_job_exits_1_and_its_retry_runs_again(cloud, google):
    google.batch_ends_as = "FAILED"
    code, printed = cloud("launch", BRONZE, "--run_id", "monday", "--wait")
    assert code == 1
    assert "ended as failed. See https://console.cloud.google.com/dataflow/jobs/us-central1/0" in printed

    google.batch_ends_as = "DONE"
    assert cloud("launch", BRONZE, "--run_id", "monday", "--wait")[0] == 0
    assert states(google) == ["FAILED", "DONE"]


@pytest.mark.parametrize("fault", ["lose", 503, 429])
def test_a_fault_in_the_launch_call_starts_one_job(cloud, google, fault):
    google.faults = [(":launch", fault)]

    assert cloud("launch", BRONZE, "--wait")[0] == 0
    assert states(google) == ["DONE"]


def test_a_job_that_ended_while_its_reply_was_lost_is_not_started_again(cloud, google):
    google.faults = [(":launch", "lose"), ("/jobs$", None), ("/jobs$", lambda: google.jobs[0].update(state="DONE"))]

    assert cloud("launch", BRONZE, "--wait")[0] == 0
    assert states(google) == ["DONE"]


def test_a_stream_is_started_then_left_alone_then_updated(cloud, google, services, template_of):
    assert cloud(*STREAM, "--wait")[0] == cloud(*STREAM)[0] == 0
    assert states(google) == ["RUNNING"]
    subscription = google.jobs[0]["launch"]["parameters"]["input_subscription"]
    assert subscription == f"projects/test-project/subscriptions/{BRONZE}"

    list(deploy(edited(template_of(BRONZE), "new"), services))
    google.faults = [(":launch", "lose")]
    assert cloud(*STREAM)[0] == cloud(*STREAM, "--wait")[0] == 0

    assert states(google) == ["UPDATED", "RUNNING"]
    assert "its stream is running" in cloud("deploy", BRONZE)[1]


def test_a_draining_stream_is_neither_updated_nor_doubled(cloud, google):
    cloud(*STREAM, "--wait")
    google.jobs[0]["state"] = "DRAINING"

    code, printed = cloud(*STREAM)

    assert (code, states(google)) == (1, ["DRAINING"])
    assert "is draining" in printed


def test_only_a_stream_that_was_cut_short_has_its_subscription_rewound_before_the_next(cloud, google):
    for ending in ("DRAINED", "CANCELLED", "DRAINED", "FAILED"):
        assert cloud(*STREAM)[0] == 0
        google.jobs[-1]["state"] = ending
    assert "would deliver all that it retains" in cloud(*STREAM, "--plan")[1]
    assert cloud(*STREAM, "--wait")[0] == cloud(*STREAM, "--timezone", "Asia/Tokyo")[0] == 0

    subscription = f"projects/test-project/subscriptions/{BRONZE}"
    assert [(name, jobs) for name, _, jobs in google.seeks] == [(subscription, 2), (subscription, 4)]
    assert google.seeks[0][1] < "2020"  # A later time would acknowledge the backlog before it.


def test_a_cancelled_stream_is_not_started_again_unless_its_rewind_succeeds_or_cannot_help(cloud, google):
    cloud(*STREAM)
    google.jobs[0]["state"], google.faults = "CANCELLED", [(":seek", 403)]
    assert (cloud(*STREAM)[0], states(google)) == (1, ["CANCELLED"])

    google.subscription = {}
    assert "keeps no acknowledged messages" in cloud(*STREAM)[1]
    assert (google.seeks, states(google)) == ([], ["CANCELLED", "QUEUED"])


def test_an_environment_with_a_lake_publishes_there(cloud, google, env_file):
    env_file.write_text(env_file.read_text().replace("landing: ", "lake: test-lake, landing: "))
    cloud("launch", BRONZE)

    given = google.jobs[0]["launch"]["parameters"]
    assert given["publish_to"] == "gs://test-lake/tables"
    assert given["publish_connection"] == "test-project.us.medallion-lake"


def test_a_domain_runs_in_order_under_one_run_id_and_stops_at_a_failure(cloud, google):
    assert cloud("launch", "markets")[0] == 1  # Only bronze is deployed.
    assert google.jobs == []
    cloud("deploy", "markets")

    assert cloud("launch", "markets", "--input_path", "gs://b/bars.csv", "--wait")[0] == 0

    bronze, silver, *gold = (job["launch"]["parameters"] for job in google.jobs)
    assert [job["name"].split("-")[0] for job in google.jobs[:2]] == ["yahoo", "bars"]
    assert ("input_path" in bronze, "input_path" in silver) == (True, False)
    assert {each["run_id"] for each in (silver, *gold)} == {bronze["run_id"]}

    google.jobs, google.batch_ends_as = [], "FAILED"
    assert (cloud("launch", "markets")[0], states(google)) == (1, ["FAILED"])


def test_a_refused_file_holds_back_no_later_job_and_can_have_an_exit_code_of_its_own(cloud, google):
    cloud("deploy", "bars_silver_batch")
    google.batch_ends_as = "FAILED"
    google.job_errors = ["Traceback...\nshared.common.errors.RefusedError: gs://b/a.csv: it has no header row."]
    code, printed = cloud("launch", BRONZE, "bars_silver_batch")
    assert (code, states(google), "refused a file" in printed) == (1, ["FAILED", "QUEUED"], True)
    assert cloud("launch", BRONZE, "--wait", "--refused_exit_code", "4")[0] == 4

    google.job_errors = ["MemoryError: "]
    assert cloud("launch", BRONZE, "--wait", "--refused_exit_code", "4")[0] == 1


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((BRONZE, "--input_path", "bars.csv"), "Copy it to gs://test-landing/"),
        ((BRONZE, "--warehouse", "warehouse"), "bigquery://PROJECT"),
        ((BRONZE, "--start", "soon"), "--start soon"),
        ((BRONZE, "--symbol", "AAPL"), "--symbol is not an option"),
        ((BRONZE, "--dry_run", "false"), "--dry_run is not an option"),
        (("markets", "--input_mode", "stream"), "Name it alone"),
        (("bars_silver_batch", "--input_path", "gs://b/rows.csv"), "Add an --output_table"),
    ],
)
def test_a_wrong_call_starts_nothing(cloud, google, args, message):
    code, printed = cloud("launch", *args)

    assert (code, google.jobs) == (2, [])
    assert message in printed
