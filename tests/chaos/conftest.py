from collections import Counter

import pytest

from tests.chaos.story import COMMANDS, STAGES, Story
from tests.chaos.victims import forking
from tests.lab import Lab


@pytest.fixture(scope="session")
def victims(tmp_path_factory):
    with forking(tmp_path_factory.mktemp("victims")) as found:
        yield found


@pytest.fixture(scope="session")
def story(tmp_path_factory, victims):
    return Story.told(Lab.embedded(tmp_path_factory.mktemp("story")), victims)


@pytest.fixture
def killed(record_property):
    """`killed(command, stage)` counts a kill for the summary."""
    return lambda *kill: record_property("kill", kill)


def pytest_terminal_summary(terminalreporter):
    """Of the tests that passed: how many kills stopped each command, and how many tables it had changed by then."""
    reports = (report for report in terminalreporter.stats.get("passed", []) if report.when == "call")
    kills = Counter(tuple(value) for report in reports for name, value in report.user_properties if name == "kill")
    if kills:
        terminalreporter.section(f"{kills.total()} kills landed mid-run, and were mended")
        rows = [[name, *(kills[name, stage] for stage in STAGES)] for name in COMMANDS]
        for name, *counts in [["tables changed", *STAGES], *rows]:
            terminalreporter.line(f"{name:16}" + "".join(f"{count:>6}" for count in counts))
        terminalreporter.line("Maintenance changes no rows, so its kills all count under none.")
