"""The step that summarises groups of rows."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Self

import polars as pl
from pydantic import Field, model_validator

from shared.flows.chunk import ROW, SENDER
from shared.flows.step import Names, Step, columns_in, numbers_in

if TYPE_CHECKING:
    from shared.flows.rows import Rows

Summary = Annotated[str, Field(pattern=r"^(count|sum|mean|avg|min|max)\(.+\)$")]


class Aggregate(Step):
    """Gives one row for each group, with counts, sums, means, minima or maxima.

    Groups come in the order of their first rows, and an empty value makes a group too. Empty cells are passed over.
    """

    group_by: Names = Field(default=[], description="The columns that make a group. Default: all rows are one.")
    aggregations: dict[str, Summary] = Field(
        min_length=1,
        description="New columns, by count, sum, mean, min or max, such as {orders: count(*), revenue: sum(total)}.",
    )

    @model_validator(mode="after")
    def _distinct_names(self) -> Self:
        if taken := set(self.group_by) & set(self.aggregations):
            raise ValueError(f"{min(taken)} is in group_by, so an aggregation needs another name")
        return self

    def apply(self, rows: "Rows") -> "Rows":
        from shared.flows.exchange import Role, exchange

        # Each group ends up in the frame that held its first row.
        role = Role(ask=lambda summaries: summaries, act=lambda _, groups: groups.sort(ROW))
        return exchange(
            [(rows.map(self._summarise), role)], lambda _: self.group_by, lambda asked: [self._combine(asked)]
        )

    def _summaries(self) -> Iterator[tuple[str, str, str, str]]:
        """Each result's name, function, column, and the name that it goes by meanwhile."""
        for n, (name, text) in enumerate(self.aggregations.items()):
            function, _, column = text.removesuffix(")").partition("(")
            yield name, function, column.strip().strip('"'), f"{ROW}_{n}"

    def _summarise(self, frame: pl.DataFrame) -> pl.DataFrame:
        values, parts = [frame[name] for name in (*columns_in(frame, self.group_by), ROW)], []
        for _, function, column, at in self._summaries():
            if function in ("sum", "mean", "avg"):
                numbers = numbers_in(frame, column)
                values.append((numbers.cast(pl.Int128) if numbers.dtype.is_integer() else numbers).alias(at))
                parts.append(pl.col(at).sum())
            else:
                values.append(frame[ROW if column == "*" else columns_in(frame, [column])[0]].alias(at))
                parts += [] if function == "count" else [getattr(pl.col(at), function)()]
            parts.append(pl.col(at).count().cast(pl.Int64).alias(f"{at}_count"))
        chosen = pl.DataFrame(values)
        if not self.group_by:  # Even no rows have a count.
            return chosen.select(pl.lit(1, pl.Int64).alias(ROW), *parts)
        return chosen.group_by(self.group_by, maintain_order=True).agg(pl.col(ROW).min(), *parts)

    def _combine(self, frame: pl.DataFrame) -> pl.DataFrame:
        results = []
        result: pl.Expr
        for name, function, _, at in self._summaries():
            count, total = pl.col(f"{at}_count").sum(), pl.col(at).sum()
            if function == "sum":
                result = pl.when(count > 0).then(total.cast(pl.Int64) if frame.schema[at].is_integer() else total)
            elif function in ("mean", "avg"):
                result = pl.when(count > 0).then(total.cast(pl.Float64) / count)
            else:
                result = count if function == "count" else getattr(pl.col(at), function)()
            results.append(result.alias(name))
        if not self.group_by:
            return frame.group_by(ROW).agg(*results, pl.col(SENDER).min())
        return frame.group_by(self.group_by).agg(*results, pl.col(ROW, SENDER).min())
