"""The tables and pipelines that `new` adds, as the values that its templates are filled with."""

import keyword
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from shared.common.contracts import Table
from shared.common.contracts.columns import Column
from shared.common.errors import UsageError
from shared.tooling.project import ENDINGS, LAYERS, SNAKE_CASE, domain_module, naming_fault
from shared.tooling.scaffold.names import class_name, column_names, is_identifier, mentions
from shared.tooling.scaffold.study import Inference

MAX_MEASURES = 5
MAX_SUMMED = 1e9  # Larger whole numbers are codes or epochs, and their sum could overflow.
_NOT_SUMMED = "year month week lat latitude lon lng longitude age rate percent pct rank index"
_STARTER = (
    Column("id", "text", "What the source knows the row by.", required=True),
    Column("event_time", "timestamp", "When it happened."),
)


@dataclass(frozen=True)
class Draft:
    """A table as its contract will state it."""

    domain: str
    layer: str
    table: str
    pipeline: str
    variable: str
    model: str
    columns: Sequence[Column] = ()  # Those that its own class adds to its parent's.
    parent: str = "Row"
    source: "Draft | None" = None
    key: tuple[str, ...] = ()
    time: str | None = None
    cluster_by: tuple[str, ...] = ()
    day_of: str | None = None  # Silver: the timestamp whose local date it adds, as `time`.
    totals: Mapping[str, str] = field(default_factory=dict)  # Gold: each sum's name, and the column that it sums.
    ungrouped: bool = False  # Gold: there is nothing to group by, so its key is a constant.

    @property
    def name(self) -> str:
        return f"{self.domain}_{self.layer}.{self.table}"

    @property
    def path(self) -> str:
        return f"{self.domain}/{self.layer}/{self.pipeline}"


def whole_domain(domain: str, found: Inference) -> list[Draft]:
    """Bronze, silver and a starter gold for one file."""
    _check_domain(domain)
    bronze = _with_file(Draft(domain, "bronze", domain, f"{domain}_bronze_stream", "BRONZE", "Delivered"), found)
    silver = _silver(Draft(domain, "silver", domain, f"{domain}_silver_batch", "SILVER", "Refined"), bronze)
    columns = list(found.columns)
    if stamp := next((c for c in columns if c.name == bronze.time and c.kind == "timestamp"), None):
        stem = re.sub(r"_(at|on|ts|(date_?)?time(stamp)?|date)$", "", stamp.name)
        name = column_names([*(column.name for column in columns), f"{stem}_day"])[-1]
        day = Column(name, "date", f"The date of {stamp.name} in the domain's time zone.")
        silver = replace(silver, columns=[day], time=name, day_of=stamp.name)
        columns.append(day)
    elif not silver.time:
        silver = replace(silver, cluster_by=tuple(found.categories[:1]))
    table = "daily_totals" if silver.time else "totals"
    gold = Draft(domain, "gold", table, f"{domain}_{table}_gold", "GOLD", "Total")
    summed = [c for c in columns if c.kind != "integer" or found.largest[c.name] < MAX_SUMMED]
    return [bronze, silver, _gold(gold, silver, summed)]


def one_pipeline(target: str, found: Inference | None, source: str | None) -> Draft:
    """DOMAIN/LAYER/NAME. Silver and gold read `source`, by default the domain's first table of the layer before."""
    domain, layer, pipeline = target.split("/")
    _check_domain(domain)
    if layer not in LAYERS:
        raise UsageError(f"{target}: the layer is bronze, silver or gold, not {layer}.")
    if fault := naming_fault(layer, pipeline):
        raise UsageError(f"{target}: {fault}")
    stem = re.sub(f"({'|'.join(ENDINGS[layer])})$", "", pipeline)
    draft = Draft(domain, layer, stem, pipeline, f"{layer}_{stem}".upper(), class_name(f"{layer}_{stem}"))
    if layer == "bronze":
        if source:
            raise UsageError("Bronze reads files and messages, so it takes no --input. Did you mean --from?")
        return _with_file(draft, found) if found else replace(draft, columns=_STARTER, key=("id",), time="event_time")
    if found:
        raise UsageError(f"--from is for a new domain or a bronze pipeline. {layer.title()} takes --input TABLE.")
    table, upstream = _upstream(draft, source)
    return _silver(draft, upstream) if layer == "silver" else _gold(draft, upstream, table.columns)


def declared(domain: str) -> dict[str, Any]:
    """What a domain's contracts.py names. Nothing, for a new domain."""
    return vars(module) if (module := domain_module(domain, "contracts")) else {}


def _check_domain(domain: str) -> None:
    if not re.fullmatch(SNAKE_CASE, domain) or len(domain) > 30:
        raise UsageError(f"{domain}: a domain's name is snake_case, such as bike_trips, of up to 30 characters.")
    if keyword.iskeyword(domain) or domain == "all":
        raise UsageError(f"{domain} is a reserved word. Give the domain another name.")


def _with_file(bronze: Draft, found: Inference) -> Draft:
    """Its time is its first date or timestamp that dates the rows themselves."""
    dated = [c.name for c in found.columns if c.kind in ("date", "timestamp")]
    usable = (n for n in dated if found.empty[n] * 2 < found.rows and not mentions(n, "birth birthday birthdate dob"))
    return replace(bronze, columns=found.columns, key=found.key.names if found.key else (), time=next(usable, None))


def _silver(silver: Draft, source: Draft) -> Draft:
    return replace(silver, source=source, parent=source.model, key=source.key, time=source.time)


def _gold(gold: Draft, source: Draft, columns: Sequence[Column]) -> Draft:
    """Counts and sums by the source's date, or else by what it is clustered by."""
    by_name = {column.name: column for column in columns}
    dated = source.time if source.time and by_name[source.time].kind == "date" else None
    group = dated or next((name for name in source.cluster_by if name in by_name), None)
    numbers = [c for c in columns if c.kind in ("decimal", "integer", "double") and c.name not in (*source.key, group)]
    numbers = [c for c in numbers if not is_identifier(c.name) and not mentions(c.name, _NOT_SUMMED)]
    summed = sorted(numbers, key=lambda column: column.kind != "decimal")[:MAX_MEASURES]
    sums = [c.name if mentions(c.name, "total") else f"total_{c.name}" for c in summed]
    count, *names = column_names([group or "scope", "row_count", *sums])[1:]
    key = Column("scope", "text", "Always `all`: the table has one row.", required=True)
    if group:
        key = Column(group, by_name[group].kind, f"The {group} of the rows.")
    totals = [
        Column(name, c.kind, f"The sum of {c.name}.", required=True, precision=min(29 + c.scale, 38), scale=c.scale)
        for name, c in zip(names, summed, strict=True)
    ]
    return replace(
        gold,
        source=source,
        columns=[key, Column(count, "integer", "How many rows there are.", required=True), *totals],
        key=(key.name,),
        time=dated,
        totals={total.name: column.name for total, column in zip(totals, summed, strict=True)},
        ungrouped=not group,
    )


def _upstream(draft: Draft, asked: str | None) -> tuple[Table, Draft]:
    names = declared(draft.domain)
    tables = {name: t for name, t in names.items() if isinstance(t, Table) and t.domain == draft.domain}
    readable = {name: t for name, t in tables.items() if LAYERS.index(t.layer) <= LAYERS.index(draft.layer)}
    earlier = [name for name in readable if tables[name].layer != draft.layer]
    chosen = [name for name, t in readable.items() if asked in (t.name, t.pipeline)]
    if asked and not chosen:
        known = ", ".join(table.name for table in readable.values()) or "none"
        raise UsageError(f"--input {asked}: the tables of {draft.domain} that {draft.layer} can read are: {known}.")
    if not (chosen := chosen or sorted(earlier, key=lambda name: -LAYERS.index(tables[name].layer))):
        raise UsageError(f"{draft.domain} has no table to read. Start with: medallion new {draft.domain} --from FILE")
    variable, table = chosen[0], tables[chosen[0]]
    model = next((name for name, item in names.items() if item is table.model), None)
    if model is None:
        raise UsageError(
            f"The model of {table.name} is not a class of {draft.domain}/contracts.py. Name another --input."
        )
    source = Draft(draft.domain, table.layer, table.name.partition(".")[2], table.pipeline, variable, model)
    return table, replace(source, key=table.key, time=table.time, cluster_by=table.cluster_by)
