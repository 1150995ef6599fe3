"""How a command that ran pipelines ends."""

import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from shared.common.outcome import Outcome
from shared.common.report import print_summary
from shared.tooling.running.attempts import ABANDONED


def finish(outcomes: Sequence[Outcome]) -> NoReturn:
    """Print a run's summary, and exit with its code."""
    print_summary(outcomes)
    code = max(outcome.exit_code for outcome in outcomes)
    if any(not attempt.done() for attempt in ABANDONED):  # Python would wait for its threads, past --timeout.
        sys.stderr.flush()
        os._exit(code)
    sys.exit(code)
