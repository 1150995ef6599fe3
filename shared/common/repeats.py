"""Shortcuts for values that repeat, as codes do."""

from collections.abc import Callable

import numpy as np
import polars as pl

_PEEKED = 1024
_LONG_RUN = 8


def is_repeated(hashes: pl.Series) -> pl.Series:
    """Whether each hash occurs more than once. A sort finds that several times faster than `is_duplicated`."""
    ordered = np.sort(hashes.to_numpy())
    return hashes.is_in(pl.Series(ordered[1:][ordered[1:] == ordered[:-1]]).implode())


def runs(values: pl.Series) -> tuple[pl.Series, pl.Series] | None:
    """Each run's value and length, if the values start out in long runs of equal ones. Null is a value."""
    if len(values) < _PEEKED or values.head(_PEEKED).rle_id()[-1] * _LONG_RUN > _PEEKED:
        return None
    found = values.rle().struct
    return found["value"].alias(values.name), found["len"]


def few(values: pl.Series) -> pl.Series:
    """Every distinct value at least once, in fewer rows where that is cheap."""
    return found[0] if (found := runs(values)) else values


def per_run(values: pl.Series, function: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """A function of each value alone, worked out once per run where there are runs."""
    if not (found := runs(values)):
        return function(values)
    given, lengths = found
    if (results := function(given)).equals(given, check_dtypes=True):
        return values
    if len(results) == 1:
        return results.new_from_index(0, len(values))
    return results.gather(np.arange(len(results), dtype=np.uint32).repeat(lengths.to_numpy()))
