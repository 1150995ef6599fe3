"""Generated minute bars, as yfinance saves them. One in 200 is bad, and one in 50 comes again corrected."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date, time
from functools import cache

import numpy as np
import polars as pl

CORE = ["yahoo_bronze_stream", "bars_silver_batch", "daily_bars_gold"]
MINUTES = 390
CHUNK_ROWS = 1_000_000


@cache
def _days():
    """Weekdays with New York's offset from UTC, leaving out the times of year when it may close early."""
    days = pl.date_range(date(2015, 1, 1), date(2099, 1, 1), eager=True)
    month, day = days.dt.month(), days.dt.day()
    risky = ((month == 7) & (day < 6)) | (month.is_in([11, 12]) & (day > 21))
    days = days.filter((days.dt.weekday() < 6) & ~risky)
    return days.cast(pl.String), days.dt.combine(time(12)).dt.replace_time_zone("America/New_York").dt.to_string("%:z")


def bars(index, symbols, rng, minutes=MINUTES):
    """The bars at those places in a history that runs by day, symbol and minute, and then their corrections."""
    day, symbol, minute = np.unravel_index(index, (len(_days()[0]), symbols, minutes))
    count, (dates, offsets) = len(index), _days()
    clocks = pl.time_range(time(9, 30), time(15, 59), "1m", eager=True).cast(pl.String)
    low = (30 + symbol % 300) * rng.uniform(0.98, 1.02, count)
    reach = low * rng.uniform(0.0005, 0.004, count)
    prices = {"Open": low + reach * rng.random(count), "High": low + reach, "Low": low, "Close": low + reach / 2}
    rows = pl.DataFrame(
        {"Symbol": symbol * 7919 % 1_000_003, **prices, "Volume": rng.integers(1, 900_000, count)}
    ).select(
        pl.format("S{}", "Symbol").alias("Symbol"),
        (dates.gather(day) + " " + clocks.gather(minute) + offsets.gather(day)).alias("Datetime"),
        pl.col(*prices).round(4),
        pl.col("Close").round(4).alias("Adj Close"),
        "Volume",
    )
    luck = pl.Series(rng.random(count))
    again = rows.filter(luck > 0.98).with_columns(pl.col("Volume") + 1)
    rows = rows.with_columns(
        Low=pl.when(luck.is_between(0.5, 0.5025)).then(pl.col("High") * 2).otherwise("Low"),
        Volume=pl.when(luck.is_between(0.6, 0.6025)).then(-1).otherwise("Volume"),
    )
    return pl.concat([rows, again])


def write_csv(frames, path):
    with path.open("wb") as file:
        for n, frame in enumerate(frames):
            frame.write_csv(file, include_header=not n)


def write_files(folder, rows, files, symbols, seed=1, shuffled=False, save=write_csv, suffix="csv"):
    """`rows` bars and their corrections in files of equal size. Shuffled, each file spans the whole history."""
    folder.mkdir(parents=True)
    edges = np.linspace(0, rows, files + 1, dtype=int)
    minutes = max(min(rows // symbols, MINUTES), 2)  # A short day, if a whole one would leave symbols out.
    order = np.random.default_rng(seed).permutation(rows) if shuffled else None

    def frames(n):
        rng = np.random.default_rng([seed, n])
        for first in range(edges[n], edges[n + 1], CHUNK_ROWS):
            index = np.arange(first, min(first + CHUNK_ROWS, edges[n + 1]))
            yield bars(order[index] if shuffled else index, symbols, rng, minutes)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda n: save(frames(n), folder / f"bars{n:05}.{suffix}"), range(files)))
    return folder / f"*.{suffix}"
