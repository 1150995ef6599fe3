"""How the markets job divides among worker processes, and which steps grow with the table.

balance  the largest element and the busiest worker, for input that leans on one value
growth   what each step that runs on one worker takes in, at two sizes
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from tests.benchmarks.bars import CORE, MINUTES, bars
from tests.benchmarks.timing import print_table
from tests.lab import Lab
from tests.scale import skews
from tests.scale.meter import metered
from tests.scale.workers import run_on_workers

STEP = ("pipeline", "step")
ELEMENT_BYTES = pl.max_horizontal("taken", "given")


def load(lab, name, rows, files, args):
    """The readings of one run."""
    with metered(lab.folder / f"{name} readings") as readings:
        paths = skews.write(rows, lab.folder / name, files)
        run_on_workers(lab, args.workers, " ".join(args.targets), paths, frame_rows=args.frame_rows, interval="1m")
    if args.detail:
        print_steps(readings())
    return readings()


def print_steps(readings):
    each = readings.group_by(*STEP, "worker").agg(
        pl.len(),
        pl.sum("rows", "file_bytes", "seconds"),
        pl.max("rows").alias("tallest"),
        ELEMENT_BYTES.max().alias("largest"),
    )
    header = ["Pipeline", "Step", "Worker", "Elements", "Rows", "File bytes", "Processor seconds"]
    print_table([*header, "Most rows in an element", "Most bytes"], each.sort(*STEP, "worker").iter_rows())


def balance(lab, args):
    def figures(name, skew):
        readings = load(lab.another(), "in", skew(args.rows, np.random.default_rng(args.seed)), args.files, args)
        shares = readings.group_by(*STEP, "worker").agg(pl.sum("rows", "seconds"))
        steps = shares.group_by(STEP).agg(pl.sum("rows", "seconds"), most=pl.max("rows"), longest=pl.max("seconds"))
        heavy = steps.filter(pl.col("rows") > args.rows / 2)
        share = (heavy["most"] / heavy["rows"]).max()
        return name, readings["rows"].max(), f"{share:.0%}", f"{steps['longest'].sum() / steps['seconds'].sum():.0%}"

    header = ["Input", "Most rows in one element", "Busiest worker's rows, in the worst step", "Busiest workers' time"]
    print_table(header, [figures(name, skew) for name, skew in skews.SKEWS.items()])


def growth(lab, args):
    rng, sizes, day = np.random.default_rng(args.seed), (args.rows // 10, args.rows), skews.SYMBOLS * MINUTES
    first, later = [], []
    for rows in sizes:
        each = lab.another()
        first.append(load(each, "history", skews.even(rows, rng), max(args.files * rows // args.rows, 1), args))
        later.append(load(each, "day", bars(np.arange(day) + (rows // day + 1) * day, skews.SYMBOLS, rng), 1, args))
    # A gather's glue only passes on the list that the next step takes.
    alone = first[1].filter(pl.len().over(STEP) == 1, ~pl.col("step").str.contains("/(Key|Values)$"))
    alone = alone.group_by("step", maintain_order=True).agg(pl.first("pipeline"))["step"]
    frames = (sizes[1] - sizes[0]) / args.frame_rows

    def figures(name, where, weight):
        small, large, *days = (r.filter(where).select(weight.max()).item() or 0 for r in (*first, *later))
        seconds = [r.filter(where)["seconds"].max() or 0.0 for r in first]
        return name, small / 1e3, large / 1e3, (large - small) / frames / 1e3, *seconds, *(size / 1e3 for size in days)

    rows = [figures(f"`{step}`", pl.col("step") == step, ELEMENT_BYTES) for step in alone]
    rows.append(figures("The largest side input", pl.col("sides") == pl.col("sides").max(), pl.col("sides")))
    at = [f"{size:,} rows" for size in sizes]
    header = [*(f"kB at {n}" for n in at), "kB per frame", *(f"Seconds at {n}" for n in at)]
    print_table(["Step", *header, *(f"kB for a day more, at {n}" for n in at)], rows)


def main():
    parts = {part.__name__: part for part in (balance, growth)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=list(parts))
    for name, default in {"rows": 2_000_000, "files": 20, "frame_rows": 100_000, "workers": 4, "seed": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--targets", nargs="+", default=CORE)
    parser.add_argument("--detail", action="store_true", help="Also print each worker's figures for each step.")
    args = parser.parse_args()
    for name in args.parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Lab.embedded(Path(folder)), args)


if __name__ == "__main__":
    main()
