from shared.tooling.scheduling.dags import *  # noqa: F403
