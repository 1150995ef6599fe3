"""Each kind of step, in a flow of its own and a running process: on few rows, and on many, sorted and shuffled."""

import argparse
import os
import sqlite3
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from shared.flows import Flow, model, steps
from tests.benchmarks.timing import print_table
from tests.shared.flows.endpoint import completion
from tests.web import in_turn, serve

FEW = 500
SMALLER = 20  # Workbooks, APIs and databases go a cell at a time, and get this many times fewer rows.
REGIONS = pl.Series(["North", "South", "East", "West", "[MISSING]"])
FILLS = ("drop", "fill_mean", "fill_median", "fill_mode", "fill_value", "ffill", "bfill")
SUMS = {"orders": "count(*)", "revenue": "sum(price)", "units": "mean(units)"}


def orders(count, shuffled):
    """Eight columns, in the order of id, customer and day. One row in a hundred repeats, and one has no price."""
    rng, n = np.random.default_rng(1), pl.col("order_id")
    rows = pl.DataFrame({"order_id": np.arange(count) * 99 // 100}).with_columns(
        customer=pl.format("C{}", n // 10 + 10**8),
        day=pl.date(2024, 1, 1) + pl.duration(days=n * 730 // count),
        region=pl.lit(REGIONS).gather(n.hash(1) % len(REGIONS)),
        product=pl.format("Generated article {}", n.hash(2) % 4000),
        units=n.hash(3) % 24 + 1,
        price=pl.when(n.hash(4) % 100 > 0).then(n.hash(5) % 100_000 / 100),
        paid=n.hash(6) % 10 > 0,
    )
    return rows[rng.permutation(count)] if shuffled else rows


@contextmanager
def flows_on(rows, folder):
    """By label, a flow that reads the rows and ends with the step."""

    def read(name, frame):
        frame.write_csv(folder / f"{name}.csv")
        return Flow("bench").then(steps.ExtractCsv(file_path=str(folder / f"{name}.csv")))

    def save(flow, ending):
        return flow.then(steps.LoadData(path=str(folder / f"saved.{ending}")))

    def join(other, key, how):
        return many.then(steps.JoinDatasets(join_key=key, join_type=how), other)

    some = rows.head(max(rows.height // SMALLER, FEW))
    many, fewer = read("orders", rows), read("fewer", some)
    regions = read("regions", REGIONS.to_frame("region").with_row_index("manager"))
    payments = read("payments", rows.select("order_id", fee="price").unique("order_id", maintain_order=True))
    with closing(sqlite3.connect(folder / "shop.db")) as database, database:
        database.execute(f"CREATE TABLE orders ({', '.join(some.columns)})")
        database.executemany(
            f"INSERT INTO orders VALUES ({', '.join('?' * some.width)})", some.cast({"day": str}).rows()
        )
    rules = steps.Rules(check_null_ratio=True, check_duplicates=True, check_unique_columns=["customer"])
    with serve(in_turn((200, {}, some.write_json()))) as api, serve(in_turn(completion("Central"))) as chat:
        os.environ |= {model.URL: f"{chat.url}/v1", model.NAME: "scripted"}
        yield {
            "extract_csv": many,
            "data_quality": many.then(steps.DataQuality(rules=rules)),
            "delete_columns": many.then(steps.DeleteColumns(columns=["paid"])),
            "rename": many.then(steps.Rename(columns={"paid": "settled"})),
            "derive": many.then(steps.Derive(columns={"total": "price * units", "area": "upper(region)"})),
            "filter": many.then(steps.Filter(condition="units > 12")),
            "outlier_detection": many.then(steps.OutlierDetection(column="price", z_threshold=1.7)),
            **{f"clean_nan, {how}": many.then(steps.CleanNan(strategy=how, fill_value=0)) for how in FILLS},
            "deduplicate": many.then(steps.Deduplicate()),
            "aggregate, 5 groups": many.then(steps.Aggregate(group_by=["region"], aggregations=SUMS)),
            "aggregate, 10 rows a group": many.then(steps.Aggregate(group_by=["customer"], aggregations=SUMS)),
            "join_datasets, left, with 5 rows": join(regions, "region", "left"),
            "join_datasets, outer, with as many": join(payments, "order_id", "outer"),
            "text_completion_llm": many.then(steps.TextCompletionLlm(text_column="region")),
            **{f"load_data, {ending}": save(many, ending) for ending in ("csv", "json", "parquet")},
            "load_table": many.then(steps.LoadTable(table="flows.orders")),
            "extract_table": Flow("again").then(steps.ExtractTable(table="flows.orders")),
            "load_data, xlsx*": save(fewer, "xlsx"),
            "extract_excel*": Flow("bench").then(steps.ExtractExcel(file_path=str(folder / "saved.xlsx"))),
            "extract_api*": Flow("bench").then(steps.ExtractApi(api_url=api.url)),
            "extract_sql*": Flow("bench").then(
                steps.ExtractSql(db_url=f"sqlite:///{folder}/shop.db", query="SELECT * FROM orders")
            ),
        }


def seconds_per_flow(count, shuffled, only, clock):
    with tempfile.TemporaryDirectory() as scratch, flows_on(orders(count, shuffled), Path(scratch)) as flows:
        assert {flow.nodes[-1].step.service for flow in flows.values()} == set(steps.STEPS), "A step is not timed."
        seconds = {}
        for label, flow in flows.items():
            if label.startswith(only):
                began = clock()
                flow.run(warehouse=f"{scratch}/warehouse")
                seconds[label] = clock() - began
        return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--only", nargs="+", default=[""], help="The starts of the labels to time.")
    parser.add_argument("--cpu", action="store_true", help="Count processor time, as on a busy machine.")
    args = parser.parse_args()
    clock, only = time.process_time if args.cpu else time.perf_counter, tuple(args.only)
    sizes = {
        f"{args.rows:,} rows, sorted": (args.rows, False),
        f"{args.rows:,} rows, shuffled": (args.rows, True),
        f"{FEW} rows": (FEW, True),
    }
    seconds_per_flow(FEW, False, only, clock)  # So that no step pays for an import.
    columns = [seconds_per_flow(*size, only, clock) for size in sizes.values()]
    print_table(
        ["Seconds, reading included", *sizes], ([step, *(each[step] for each in columns)] for step in columns[0])
    )
    print(f"\n* With a twentieth of the {args.rows:,} rows.")


if __name__ == "__main__":
    main()
