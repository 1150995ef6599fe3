"""The markets job in other engines: `python -m tests.benchmarks.markets_peers PEER IN OUT`.

Each stores bronze, dead letters, silver and gold as Parquet, and each layer reads what the one before stored.
"""

import os
import sys
from pathlib import Path

TYPED = """
SELECT Symbol AS symbol, TRY_CAST(Datetime AS {timestamp}) AS bar_time, TRY_CAST(Volume AS BIGINT) AS volume,
       TRY_CAST(Open AS DOUBLE) AS open, TRY_CAST(High AS DOUBLE) AS high, TRY_CAST(Low AS DOUBLE) AS low,
       TRY_CAST(Close AS DOUBLE) AS close, TRY_CAST({adjusted} AS DOUBLE) AS adj_close, {lineage}
FROM raw
"""
GOOD = """
COALESCE(bar_time IS NOT NULL AND low > 0 AND volume >= 0
         AND LEAST(open, close) >= low AND GREATEST(open, close) <= high, FALSE)
"""
SILVER = """
SELECT *, {date} AS trade_date, high - low AS spread, (high + low + close) / 3 AS typical_price
FROM bronze WHERE position IN (SELECT MAX(position) FROM bronze GROUP BY symbol, bar_time)
"""
GOLD = """
SELECT symbol, trade_date, MIN_BY(open, bar_time) AS open, MAX(high) AS high, MIN(low) AS low,
       MAX_BY(close, bar_time) AS close, CAST(SUM(volume) AS BIGINT) AS volume, COUNT(*) AS bar_count,
       SUM(volume * typical_price) / SUM(volume) AS vwap, MAX(spread) AS max_spread
FROM silver GROUP BY symbol, trade_date
"""
JSON = """
read_json({files}, filename = true, columns = {{Symbol: VARCHAR, Datetime: VARCHAR, Open: DOUBLE, High: DOUBLE,
          Low: DOUBLE, Close: DOUBLE, "Adj Close": DOUBLE, Volume: BIGINT}})
"""
CSV = "read_csv({files}, all_varchar = true, filename = true)"
# By suffix. DuckDB would have to download its reader for workbooks.
READERS = {".csv": CSV, ".gz": CSV, ".jsonl": JSON, ".json": JSON, ".parquet": "read_parquet({files}, filename = true)"}
PEER = [sys.executable, "-m", "tests.benchmarks.markets_peers"]


def duckdb(source, out):
    import duckdb

    def store(name, select):
        database.execute(
            f"COPY ({select}) TO '{out}/{name}.parquet'; CREATE VIEW {name} AS FROM '{out}/{name}.parquet'"
        )

    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    # Type pushdown would turn TRY_CAST into a cast that fails the scan.
    database.execute("SET TimeZone = 'UTC'; SET disabled_optimizers = 'type_pushdown'")
    database.execute("CREATE VIEW raw AS FROM " + READERS[next(source.iterdir()).suffix].format(files=f"'{source}/*'"))
    typed = TYPED.format(timestamp="TIMESTAMPTZ", adjusted='"Adj Close"', lineage="filename AS source")
    database.execute(f"CREATE TABLE typed AS {typed}")
    store("bronze", f"SELECT *, rowid AS position FROM typed WHERE {GOOD}")
    store("dead_letters", f"FROM typed WHERE NOT {GOOD}")
    store("silver", SILVER.format(date="CAST(timezone('America/New_York', bar_time) AS DATE)"))
    store("gold", GOLD)


def spark(source, out):
    from pyspark.sql import SparkSession, Window, functions

    def store(name, rows):
        rows.write.parquet(f"{out}/{name}")
        session.read.parquet(f"{out}/{name}").createTempView(name)

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    tuning = {"driver.memory": "8g", "ui.enabled": "false", "sql.shuffle.partitions": 4 * os.cpu_count()}
    session = SparkSession.builder.config(map={f"spark.{name}": value for name, value in tuning.items()}).getOrCreate()
    session.conf.set("spark.sql.session.timeZone", "UTC")
    session.read.csv(str(source), header=True).createTempView("raw")
    lineage = "INPUT_FILE_NAME() AS source, MONOTONICALLY_INCREASING_ID() AS position"
    typed = session.sql(TYPED.format(timestamp="TIMESTAMP", adjusted="`Adj Close`", lineage=lineage))
    typed.selectExpr("*", f"{GOOD} AS good").write.partitionBy("good").parquet(f"{out}/checked")
    # A window is Spark's quicker way to keep the latest row.
    age = functions.row_number().over(Window.partitionBy("symbol", "bar_time").orderBy(functions.desc("position")))
    session.read.parquet(f"{out}/checked/good=true").withColumn("age", age).where("age = 1").createTempView("bronze")
    date = "TO_DATE(FROM_UTC_TIMESTAMP(bar_time, 'America/New_York'))"
    store("silver", session.sql(SILVER.partition("WHERE")[0].format(date=date)))
    store("gold", session.sql(GOLD))


def beam(source, out):
    from tests.benchmarks.peer_markets_beam import run

    run(source, out)


def floor(source, out):
    """Only parses the input, writes it as two layers and reads each back: no checks, keys, aggregate or commit."""
    import polars as pl

    for path in sorted(source.iterdir()):
        pl.scan_csv(path).sink_parquet(out / "bronze.parquet", compression="snappy")
        pl.scan_parquet(out / "bronze.parquet").sink_parquet(out / f"{path.stem}.parquet", compression="snappy")
        pl.scan_parquet(out / f"{path.stem}.parquet").max().collect(engine="streaming")


if __name__ == "__main__":
    peer, source, out = sys.argv[1], *map(Path, sys.argv[2:])
    out.mkdir()
    {"duckdb": duckdb, "spark": spark, "beam": beam, "floor": floor}[peer](source, out)
