"""One row per symbol and day: the delivered daily bar, or else the interval that covers most of the regular hours."""

import apache_beam as beam
import polars as pl

from dataflow.pipelines.markets.candles import CANDLE, CANDLE_COLUMNS
from dataflow.pipelines.markets.contracts import DAILY_BARS, SILVER_BARS
from dataflow.pipelines.markets.intervals import lengths
from shared.common import MapGroups, ReadGroups, WriteTable, run

COLUMNS = (*CANDLE_COLUMNS, "trade_date", "regular_hours", "session_close")
INTERVAL = pl.col("interval")
COUNTS = pl.col("regular_hours") & ((INTERVAL == "1d") | INTERVAL.str.ends_with("m") | INTERVAL.str.ends_with("h"))


def daily_bars(bars: pl.DataFrame) -> pl.DataFrame:
    time, length = pl.col("bar_time").to_physical(), pl.col("length")
    extent = {"first": time.min(), "last": time.max(), "closes": pl.col("session_close").to_physical().max()}
    candles = bars.lazy().group_by(*DAILY_BARS.key, "interval").agg(**CANDLE, **extent).collect()
    span = pl.min_horizontal(pl.col("last") + length, "closes") - pl.col("first")
    ranked = candles.with_columns(lengths(candles["interval"])).sort(INTERVAL == "1d", span, -length)
    return ranked.unique(DAILY_BARS.key, keep="last").sort("trade_date", "symbol")


def build(pipeline: beam.Pipeline) -> None:
    (
        pipeline
        | ReadGroups(SILVER_BARS, by=DAILY_BARS.key, columns=COLUMNS)
        | "Summarise days" >> MapGroups(DAILY_BARS.key, daily_bars, where=COUNTS)
        | WriteTable(DAILY_BARS, mode="replace")
    )


if __name__ == "__main__":
    run(build)
