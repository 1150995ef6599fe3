"""Questions to the checkout's git history."""

import subprocess

from shared.common.errors import MedallionError
from shared.tooling.project import ROOT


def output(*args: str) -> bytes:
    result = _run(args)
    if result.returncode:
        raise MedallionError(f"git {args[0]} failed in {ROOT}: {result.stderr.decode(errors='replace').strip()}")
    return result.stdout


def answer(*args: str) -> str | None:
    """For a question that git may answer with a failure, such as whether a commit exists."""
    result = _run(args)
    return None if result.returncode else result.stdout.decode(errors="replace").strip()


def commit_of(ref: str) -> str | None:
    return answer("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}") if ref else None


def _run(args: tuple[str, ...]) -> "subprocess.CompletedProcess[bytes]":
    try:
        return subprocess.run(["git", *args], cwd=ROOT, capture_output=True, check=False)
    except FileNotFoundError:
        raise MedallionError("This command needs git. Install it, or put it on the PATH.") from None
