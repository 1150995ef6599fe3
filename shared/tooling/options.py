"""The options that several commands take."""

from collections.abc import Sequence

import click
from pydantic import ByteSize, TypeAdapter

from shared.common.errors import MedallionError, UsageError

TAKES_RUN_FLAGS = {"ignore_unknown_options": True}
RUN_FLAGS = "It also takes the flags of `medallion run`, such as --retries, --timeout and --runner."

format_option = click.option(
    "--format", "format_", type=click.Choice(["table", "json", "csv"]), default="table", help="How to print the rows."
)
warehouse_option = click.option(
    "--warehouse",
    envvar="MEDALLION_WAREHOUSE",
    default="warehouse",
    help="A folder or bigquery://PROJECT. Default: $MEDALLION_WAREHOUSE, else ./warehouse.",
)
verbose_option = click.option("--verbose", is_flag=True, expose_value=False, help="Show tracebacks.")
json_option = click.option(
    "--format", "format_", type=click.Choice(["table", "json"]), default="table", help="How to print the answer."
)
refused_option = click.option(
    "--refused_exit_code",
    type=click.IntRange(1, 125),
    default=1,
    metavar="N",
    help="Exit with this if all that went wrong is a refused file. For schedulers.",
)
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")


def _size(text: str) -> int:
    try:
        if size := int(TypeAdapter(ByteSize).validate_python(text)):
            return size
    except ValueError:
        pass
    raise click.BadParameter("give a size above zero, such as 50GB.")


cap_option = click.option(
    "--max_bytes_billed", type=_size, metavar="SIZE", help="The most that BigQuery may bill for it. Default: 10GB."
)


def split_flags(args: Sequence[str], what: str) -> tuple[list[str], list[str]]:
    """The names at the start of the arguments, and the flags after them."""
    first = next((n for n, arg in enumerate(args) if arg.startswith("-")), len(args))
    if args and not first:
        raise UsageError(f"Name {what} before {args[0]}, or see --help.")
    return list(args[:first]), list(args[first:])


def confirm(question: str, yes: bool) -> None:
    """Returns only on a yes."""
    try:
        if yes or click.confirm(question):
            return
    except click.Abort:  # No one is there to answer.
        print()
    raise MedallionError("Nothing was changed. Add --yes to go ahead without being asked.")
