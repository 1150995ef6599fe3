"""Run generated data through every layer, into ./demo-warehouse."""

import sys

import click

from shared.tooling.options import verbose_option


@click.command()
@click.option("--stream", is_flag=True, help="Feed one sample in as messages, and show its live table moving.")
@verbose_option
def command(stream: bool) -> None:
    """Generate a sample for each domain that has a sample.py, and run it. Needs no network, and starts afresh."""
    if stream:
        from shared.tooling.demo.stream import run_stream_demo

        sys.exit(run_stream_demo())
    from shared.tooling.demo.batch import run_demo

    sys.exit(run_demo())
