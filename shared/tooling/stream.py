from shared.tooling.running.stream import *  # noqa: F403
