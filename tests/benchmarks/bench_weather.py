"""Weather from saved replies to daily figures: 90 days for 5 locations, and for ten and a hundred times as many."""

import argparse
import json
import random
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import duckdb

from dataflow.pipelines.weather.sample import reply
from tests.benchmarks.answers import assert_table_is
from tests.benchmarks.timing import MEDALLION, print_table, side_by_side

ANSWER = """
SELECT latitude || ',' || longitude AS location, time[:10]::date AS local_date, count(*) AS hours,
       avg(temperature) AS temperature_mean_c, sum(rain) AS precipitation_total_mm
FROM (SELECT latitude, longitude, unnest(hourly.time)::varchar AS time,
             unnest(hourly.temperature_2m) AS temperature, unnest(hourly.precipitation) AS rain FROM read_json(?))
GROUP BY ALL
"""


def write_replies(folder, locations, days):
    rng = random.Random(1)
    for n in range(locations):
        saved = reply(rng, (n % 60 + 0.5, n // 60 + 0.25, "GMT"), datetime(2025, 1, 1, tzinfo=UTC), days * 24)
        (folder / f"{n}.json").write_text(json.dumps(saved), "utf-8")


def timed(locations, days, repeats):
    """A row of the table, once the days agree with DuckDB's."""
    with tempfile.TemporaryDirectory() as scratch, duckdb.connect() as peer:
        files, ours = f"{scratch}/*.json", Path(scratch, "warehouse")
        write_replies(Path(scratch), locations, days)
        run = [*MEDALLION, "run", "weather", "--input_path", files, "--warehouse", ours]
        cost = side_by_side({"medallion": (run, ours)}, repeats)["medallion"]
        assert_table_is(ours, "weather_gold.daily", peer.sql(ANSWER, params=[files]).pl())
    return locations, locations * days * 24, *cost


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--locations", type=int, nargs="+", default=[5, 50, 500])
    parser.add_argument("--days", type=int, default=90)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    print_table(["Locations", "Hours", "Seconds", "GB"], (timed(n, args.days, args.repeats) for n in args.locations))


if __name__ == "__main__":
    main()
