"""Times whole processes side by side, and prints the tables of docs/benchmarks.md."""

import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

MEDALLION = [sys.executable, "-m", "shared.tooling"]


class Cost(NamedTuple):
    seconds: float
    gigabytes: float


def measure(command):
    """Wall-clock time, and the peak resident memory of the process with its children."""
    samples, done = [0], threading.Event()

    def watch(process):
        while not done.wait(0.04):
            with suppress(psutil.Error):
                samples.append(sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))

    with tempfile.TemporaryFile("w+") as output:
        began = time.perf_counter()
        process = psutil.Popen([str(arg) for arg in command], stdout=output, stderr=subprocess.STDOUT)
        threading.Thread(target=watch, args=[process], daemon=True).start()
        code = process.wait()
        seconds = time.perf_counter() - began
        done.set()
        if code:
            output.seek(0)
            sys.exit(f"{output.read()[-3000:]}\nExit code {code}: {command}")
    return Cost(seconds, max(samples) / 1e9)


def side_by_side(contenders, repeats=3):
    """Per name, the median time and peak memory of a (command, output folder). They take turns, each starting empty."""
    costs = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, (command, folder) in contenders.items():
            shutil.rmtree(folder, ignore_errors=True)
            costs[name].append(measure(command))
    return {
        name: Cost(statistics.median(cost.seconds for cost in each), max(cost.gigabytes for cost in each))
        for name, each in costs.items()
    }


def print_table(header, rows):
    """A Markdown table, a row at a time as they come. Floats get three significant digits, and None an empty cell."""
    print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(_cell, row))} |", flush=True)


def _cell(value):
    if isinstance(value, float):
        return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f}"
    return f"{value:,}" if isinstance(value, int) else value or ""


def speed(ours, theirs):
    """How many times as fast as a peer, from the two costs."""
    return theirs and f"{theirs.seconds / ours.seconds:.2f}x"


def print_costs(costs, ours="medallion"):
    rows = ([name, *cost, None if name == ours else speed(costs[ours], cost)] for name, cost in costs.items())
    print_table(["", "Seconds", "GB", "Our speed against it"], rows)
