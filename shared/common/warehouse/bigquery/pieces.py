"""How a BigQuery table is cut into parts.

A piece is the rows of one partition that share a value of `_part`. Commits add and delete whole pieces, and so name
their partitions. A part is one large piece or several small ones, so that decades of daily rows take few reads.
"""

from calendar import isleap, monthrange
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from itertools import groupby
from typing import NamedTuple

import polars as pl
from pydantic import BaseModel

from shared.common.contracts.columns import Column, Kind
from shared.common.contracts.table import COMMIT
from shared.common.warehouse.bigquery.sql import Script, quoted
from shared.common.warehouse.interface import Part
from shared.common.warehouse.parts import pack
from shared.common.warehouse.region import Bounds, Ranges, Region

PART = Column("_part", "integer", "Groups the rows that are read and replaced together.", required=True)
SMALL_ROWS = 32_768  # Fewer rows cost no less to read: BigQuery bills a statement for at least 10 MB.
MAX_PIECES = 32  # In one part.
_EPOCH = date(1970, 1, 1)
_UNITS = {"day": "1d", "month": "1mo", "year": "1y"}

Days = tuple[int, int]  # A partition's first and last day, counted from 1970.


class Partitioning(NamedTuple):
    column: str
    kind: Kind
    grain: str

    @property
    def first_day(self) -> pl.Expr:
        """Of each row's partition, counted from 1970."""
        return pl.col(self.column).dt.date().dt.truncate(_UNITS[self.grain]).cast(pl.Int64)

    def days_from(self, first: int) -> Days:
        start = _EPOCH + timedelta(first)
        lengths = {"day": 1, "month": monthrange(start.year, start.month)[1], "year": 365 + isleap(start.year)}
        return first, first + lengths[self.grain] - 1

    def condition(self, partitions: Iterable[Days | None], script: Script | None) -> str:
        """True in these partitions, and perhaps in some between them. The Read API takes no parameters."""
        named = set(partitions)
        column, type_ = quoted(self.column), self.kind.upper()

        def bound(day: int, at: time) -> str:
            value = _EPOCH + timedelta(min(max(day, day_number(date.min)), day_number(date.max)))
            if self.kind == "timestamp":
                value = datetime.combine(value, at, UTC)
            return script.value(type_, value) if script else f"CAST('{value}' AS {type_})"

        spans = Ranges.covering("date", filter(None, named)).spans
        tests = [f"{column} BETWEEN {bound(int(a), time.min)} AND {bound(int(b), time.max)}" for a, b in spans]
        return f"({' OR '.join([*tests, *[f'{column} IS NULL'] * (None in named)])})"


class Piece(BaseModel, frozen=True):
    id: int
    days: Days | None  # None where the rows have no time, or the table no partitions.
    rows: int
    size: int = 0
    digest: int = 0  # The sum of the rows' hashes.
    stats: dict[str, Bounds] = {}
    partitioning: Partitioning | None = None

    def plus(self, other: "Piece") -> "Piece":
        totals = {name: getattr(self, name) + getattr(other, name) for name in ("rows", "size", "digest")}
        return self.model_copy(update={**totals, "stats": _covering([self.stats, other.stats])})


@dataclass(frozen=True)
class StoredPart(Part):
    pieces: tuple[Piece, ...]
    columns: tuple[Column, ...]  # As the table had them.
    sequence: int | None  # The commit that it was listed at. Ops tables have none.


def day_number(day: date) -> int:
    return (day - _EPOCH).days


def as_parts(pieces: Iterable[Piece], columns: Sequence[Column], sequence: int | None, within: Region) -> list[Part]:
    """No part spans two years, so a change to one year leaves the parts of the others as they were."""
    wanted = sorted((piece for piece in pieces if within.meets(piece.stats)), key=lambda p: (p.days or (), p.id))
    years = groupby(wanted, lambda piece: piece.days and (_EPOCH + timedelta(piece.days[0])).year)
    bundles = (b for _, year in years for b in pack(year, lambda p: max(p.rows, SMALL_ROWS // MAX_PIECES), SMALL_ROWS))
    return [
        StoredPart(
            path=",".join(f"{piece.id}:{piece.rows}" for piece in bundle),
            rows=sum(piece.rows for piece in bundle),
            size=sum(piece.size for piece in bundle),
            stats=_covering([piece.stats for piece in bundle]),
            pieces=tuple(bundle),
            columns=tuple(columns),
            sequence=sequence,
        )
        for bundle in bundles
    ]


def condition(pieces: Sequence[Piece], script: Script | None, sequence: int | None = None) -> str:
    """True for the rows of the pieces. A small piece grows, so `sequence` leaves out what later commits added."""
    ids = [piece.id for piece in pieces]
    tests = [f"{PART.name} IN " + (script.array("INT64", ids) if script else f"({', '.join(map(str, ids))})")]
    if partitioning := pieces[0].partitioning:
        tests.append(partitioning.condition((piece.days for piece in pieces), script))
    if sequence is not None:
        tests.append(f"{COMMIT.name} <= {script.value('INT64', sequence) if script else sequence}")
    return " AND ".join(tests)


def _covering(stats: Sequence[Mapping[str, Bounds]]) -> dict[str, Bounds]:
    def cover(each: list[Bounds]) -> Bounds:
        valued = [bounds for bounds in each if bounds.low is not None]
        low, high = min((b.low for b in valued), default=None), max((b.high for b in valued), default=None)
        return Bounds(low, high, sum(bounds.nulls for bounds in each))

    return {name: cover([s[name] for s in stats]) for name in stats[0] if all(name in s for s in stats)}
