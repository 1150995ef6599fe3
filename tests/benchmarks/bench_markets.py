"""Minute bars from CSV to bronze, silver and daily gold beside other engines, and then what a small change costs."""

import argparse
import statistics
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from tests.benchmarks.answers import assert_table_is
from tests.benchmarks.bars import CORE, MINUTES, bars, write_files
from tests.benchmarks.markets_peers import PEER
from tests.benchmarks.timing import MEDALLION, measure, print_table, side_by_side, speed

OTHERS = {"duckdb": "DuckDB", "spark": "Spark", "beam": "Row-wise Beam", "floor": "Floor", "domain": "Whole domain"}
ENGINES = ("duckdb", "spark", "beam")
MAX_BEAM_ROWS = 1_000_000  # It holds every row of a shuffle in memory.
FILES, SYMBOLS = 16, 400
CHANGES = ("One more day", "One old row", "No new input")


def medallion(targets, paths, warehouse):
    return [*MEDALLION, "run", *targets, "--input_path", paths, "--warehouse", warehouse]


def assert_same_gold(warehouse, peers_folder):
    files = [*peers_folder.glob("gold*.parquet"), *peers_folder.glob("gold/*.parquet")]
    assert_table_is(warehouse, "markets_gold.daily_bars", pl.read_parquet(files))


def time_loads(work, paths, others, repeats):
    contenders = {"medallion": medallion(CORE, paths, work / "medallion")}
    for name in others:
        peer = [*PEER, name, paths.parent, work / name]
        contenders[name] = medallion(["markets"], paths, work / name) if name == "domain" else peer
    costs = side_by_side({name: (command, work / name) for name, command in contenders.items()}, repeats)
    for engine in set(others) & set(ENGINES):
        assert_same_gold(work / "medallion", work / engine)
    return costs


def time_changes(work, paths, rows, args):
    """The median seconds of three of each change, for the whole domain."""
    rng, day = np.random.default_rng(args.seed), args.symbols * MINUTES
    seconds = []
    for n in range(1, 4):
        bars(np.arange(day) + (rows // day + n) * day, args.symbols, rng).write_csv(work / f"day{n}.csv")
        old = bars(np.arange(50) + min(rows, day) * n // 5, args.symbols, rng)
        old.filter(pl.col("Volume") > 0, pl.col("Low") < pl.col("High")).head(1).write_csv(work / f"row{n}.csv")
        inputs = ([work / f"day{n}.csv"], [work / f"row{n}.csv", "--interval=1m"], [paths])
        seconds.append([measure([*medallion(["markets"], path, work / "domain"), *more])[0] for path, *more in inputs])
    return [statistics.median(each) for each in zip(*seconds, strict=True)]


def label(rows, args):
    shape = [f"{rows / 1e6:g}M rows"]
    shape += [f"{args.files:,} file{'s' * (args.files > 1)}"] * (args.files != FILES)
    shape += [f"{args.symbols:,} symbols"] * (args.symbols != SYMBOLS)
    return ", ".join(shape + ["shuffled"] * args.shuffled)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    for name, default in {"files": FILES, "symbols": SYMBOLS, "seed": 1, "repeats": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument(
        "--beside", nargs="*", default=list(OTHERS), choices=list(OTHERS), help="With `domain`, changes are timed too."
    )
    parser.add_argument("--shuffled", action="store_true", help="Put the rows in random order.")
    args = parser.parse_args()
    changes = {}

    def figures(rows):
        with tempfile.TemporaryDirectory() as folder:
            work = Path(folder)
            paths = write_files(work / "in", rows, args.files, args.symbols, args.seed, args.shuffled)
            others = [name for name in args.beside if name != "beam" or rows <= MAX_BEAM_ROWS]
            costs = time_loads(work, paths, others, args.repeats)
            if "domain" in others:
                changes[label(rows, args)] = time_changes(work, paths, rows, args)
        ours = costs["medallion"]
        cells = {name: f"{cost.seconds:.1f} s, {cost.gigabytes:.2f} GB" for name, cost in costs.items()}
        cells |= {name: f"{cells[name]} ({speed(ours, costs[name])})" for name in ENGINES if name in costs}
        return label(rows, args), *map(cells.get, ["medallion", *OTHERS])

    print_table(["Input", "medallion", *OTHERS.values()], map(figures, args.rows))
    if changes:
        first, *later = changes.values()
        ratios = [[f"{a:.2f} s ({a / b:.2f}x)" for a, b in zip(each, first, strict=True)] for each in later]
        cells = [[f"{seconds:.2f} s" for seconds in first], *ratios]
        print_table(["Stored", *CHANGES], ([name, *row] for name, row in zip(changes, cells, strict=True)))


if __name__ == "__main__":
    main()
