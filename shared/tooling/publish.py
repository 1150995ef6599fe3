from shared.tooling.operate.publish import *  # noqa: F403
