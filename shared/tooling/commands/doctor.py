"""Check an environment's settings, with your tools, credentials and permissions."""

import sys
from typing import Literal

import click
import polars as pl

from shared.tooling.options import format_option, verbose_option
from shared.tooling.output import print_frames
from shared.tooling.release.environment import Environment


@click.command()
@click.option("--env", default="dev", envvar="MEDALLION_ENV", help="A name in environments/, or a path. Default: dev.")
@click.option("--for", "purpose", type=click.Choice(["deploy", "launch"]), help="Check only the permissions for this.")
@format_option
@verbose_option
def command(env: str, purpose: Literal["deploy", "launch"] | None, format_: str) -> None:
    """Say what stands between you and a deploy or a launch. Changes nothing, and exits 1 if a check fails."""
    from shared.tooling.release.doctor import Finding, examine
    from shared.tooling.release.services import Services

    findings = list(examine(Services(Environment.load(env)), [purpose] if purpose else ["deploy", "launch"]))
    print_frames([pl.DataFrame(findings, Finding._fields, orient="row")], format_)
    sys.exit(1 if any(finding.result == "failed" for finding in findings) else 0)
