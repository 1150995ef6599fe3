from shared.tooling.repository.imports import *  # noqa: F403
