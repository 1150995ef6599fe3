"""Bars to longer bars."""

from datetime import timedelta

import polars as pl

_VOLUME = pl.col("volume").sum()


def _candle(price: str, spread: str, last: str, count: pl.Expr) -> dict[str, pl.Expr]:
    return {
        "open": pl.col("open").min_by("bar_time"),
        "high": pl.col("high").max(),
        "low": pl.col("low").min(),
        "close": pl.col("close").max_by(last),
        "volume": _VOLUME,
        "vwap": pl.when(_VOLUME > 0).then((pl.col(price) * pl.col("volume")).sum() / _VOLUME),
        "max_spread": pl.col(spread).max(),
        "bar_count": count,
    }


CANDLE_COLUMNS = ("symbol", "interval", "bar_time", "open", "high", "low", "close", "volume", "typical_price", "spread")
CANDLE = _candle("typical_price", "spread", "bar_time", pl.len())
MERGED = _candle("vwap", "max_spread", "last", pl.col("bar_count").sum())  # Of candles that run `bar_time` to `last`.

SPREAD = pl.col("high") - pl.col("low")
TYPICAL_PRICE = (pl.col("high") + pl.col("low") + pl.col("close")) / 3

WINDOW = timedelta(minutes=5)
FITS_WINDOW = pl.col("interval").is_in(["1m", "5m"])


def five_minute_bars(bars: pl.DataFrame) -> pl.DataFrame:
    """From whole windows of 1m and 5m bars. Where a window has both, its minute bars count if it has all five."""
    bars = bars.with_columns(spread=SPREAD, typical_price=TYPICAL_PRICE, start=pl.col("bar_time").dt.truncate(WINDOW))
    candles = bars.group_by("start", "symbol", "interval", maintain_order=True).agg(**CANDLE)
    if (candles["interval"] == "5m").any():
        minutes = pl.when(pl.col("interval") == "5m").then(5).otherwise("bar_count")
        candles = candles.sort("start", minutes, "bar_count").unique(["start", "symbol"], keep="last")
    return candles.rename({"start": "bar_time"})
