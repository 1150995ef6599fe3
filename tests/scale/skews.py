"""Bars that lean on one value, each in a way that would leave one worker with most of the work."""

import numpy as np
import polars as pl

from tests.benchmarks.bars import MINUTES, bars

SYMBOLS = 100


def even(rows, rng):
    return bars(np.arange(rows), SYMBOLS, rng)


def shuffled(rows, rng):
    return bars(rng.permutation(rows), SYMBOLS, rng)


def hot_symbol(rows, rng):
    """Nine rows in ten are of one symbol."""
    hot = bars(np.arange(rows * 9 // 10), 1, rng).with_columns(Symbol=pl.lit("HOT"))
    return pl.concat([even(rows // 10, rng), hot])


def one_day(rows, rng):
    return bars(np.arange(rows), rows // MINUTES + 1, rng)


def hot_key(rows, rng):
    """Nine rows in ten are the same bar, sent again and again."""
    return pl.concat([even(rows // 10, rng), bars(np.zeros(rows * 9 // 10, int), 1, rng)])


SKEWS = {
    "Even": even,
    "Shuffled": shuffled,
    "One symbol has 90% of the rows": hot_symbol,
    "One day has every row": one_day,
    "One key has 90% of the rows": hot_key,
}


def write(frame, folder, files):
    folder.mkdir(parents=True)
    for n, rows in enumerate(frame.iter_slices(-(-frame.height // files))):
        rows.write_csv(folder / f"bars{n:05}.csv")
    return folder / "*.csv"
