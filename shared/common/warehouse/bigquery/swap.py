"""Which pieces a change adds, grows and deletes. A partition that it would leave as it was is not touched."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import polars as pl

from shared.common.contracts.columns import Column
from shared.common.contracts.table import COMMIT
from shared.common.errors import MedallionError
from shared.common.warehouse.bigquery.pieces import PART, SMALL_ROWS, Days, Piece, condition
from shared.common.warehouse.bigquery.sql import Script, listed
from shared.common.warehouse.interface import Change
from shared.common.warehouse.parts import pack

JOB_PARTITIONS = 4_000
TABLE_PARTITIONS = 10_000
_MOVES = (Column("_mark", "integer"), Column("_piece", "integer"))


@dataclass
class Swap:
    change: Change
    kept: Sequence[Piece]
    dropped: Sequence[Piece]
    added: Sequence[Piece]  # As staged, so their ids are marks.
    in_place: bool  # Otherwise the rows go to a new table.

    def __post_init__(self) -> None:
        """Forgets the partitions whose rows come back unchanged."""
        table, total = self.change.table, len({piece.days for piece in (*self.kept, *self.added)})
        if total > TABLE_PARTITIONS:
            raise MedallionError(
                f"{table.id} would have {total:,} partitions, and BigQuery allows {TABLE_PARTITIONS:,}. Nothing was "
                f"written.\nGive its contract a coarser grain, and run: medallion rebuild {table.pipeline}"
            )
        if self.in_place:
            before, after = _contents(self.dropped), _contents(self.added)
            changed = {days for days, what in before.keys() | after.keys() if before[days, what] != after[days, what]}
            self.dropped = [piece for piece in self.dropped if piece.days in changed]
            self.added = [piece for piece in self.added if piece.days in changed]
        self.ids = dict(self._ids())

    def _ids(self) -> Iterator[tuple[int, int]]:
        """Each mark with the id of its piece: the partition's last one while that is small, or else a new one."""
        sequence = self.change.entry.sequence
        fresh = count(sequence << 24)
        last = {piece.days: (piece.id, piece.rows) for piece in sorted(self.kept, key=lambda piece: piece.id)}
        for piece in self.added:
            id_, held = last.get(piece.days, (0, SMALL_ROWS))
            # Readers of earlier commits tell a piece's new rows by their `_commit`.
            if held + piece.rows > SMALL_ROWS or piece.stats[COMMIT.name].low != sequence:
                id_, held = next(fresh), 0
            last[piece.days] = id_, held + piece.rows
            yield piece.id, id_

    def settle(self) -> tuple[list[Piece], list[int]]:
        """The book's new pieces, and the ids to close."""
        grown = set(self.ids.values())
        opened = {piece.id: piece for piece in self.kept if piece.id in grown}
        closed = [*opened, *(piece.id for piece in self.dropped)]
        for piece in self.added:
            id_ = self.ids[piece.id]
            opened[id_] = opened[id_].plus(piece) if id_ in opened else piece.model_copy(update={"id": id_})
        return list(opened.values()), closed

    def write(self, script: Script, target: str, source: str | None) -> None:
        """Each statement of a script is a job, so none may touch more partitions than a job may."""
        names = listed(self.change.table.schema)
        for pieces in _per_job(self.dropped if self.in_place else []):
            script.add(f"DELETE FROM {target} WHERE {condition(pieces, script)}")
        for pieces in _per_job(self.added):
            moves = pl.DataFrame({"_mark": [p.id for p in pieces], "_piece": [self.ids[p.id] for p in pieces]})
            script.add(
                f"INSERT INTO {target} ({names}, {PART.name}) SELECT {names}, _piece FROM {source} "
                f"JOIN {script.rows(moves, _MOVES)} AS _moves ON {PART.name} = _mark WHERE {condition(pieces, script)}"
            )


def _contents(pieces: Sequence[Piece]) -> Counter[tuple[Days | None, str]]:
    totals: Counter[tuple[Days | None, str]] = Counter()
    for piece in pieces:
        totals.update({(piece.days, "rows"): piece.rows, (piece.days, "digest"): piece.digest})
    return totals


def _per_job(pieces: Sequence[Piece]) -> Iterator[list[Piece]]:
    return pack(sorted(pieces, key=lambda piece: piece.days or ()), lambda _: 1, JOB_PARTITIONS)
