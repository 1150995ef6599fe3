"""Two dated employee exports from CSV to gold, at a usual size and at ten and a hundred times that."""

import argparse
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import polars as pl

from dataflow.pipelines.hr.contracts import BRONZE_EMPLOYEES
from tests.benchmarks.answers import assert_table_is
from tests.benchmarks.timing import MEDALLION, print_table, side_by_side

ANSWERS = {
    "hr_gold.attrition WHERE dimension = 'department'": """
        SELECT department AS value, count(*) AS employees, avg(attrition::INT) AS attrition_rate
        FROM july GROUP BY ALL""",
    "hr_silver.employees": """
        SELECT employee_number::TEXT AS employee_number,
               (monthly_income - avg(monthly_income) OVER ()) / stddev_samp(monthly_income) OVER () AS salary_z
        FROM july""",
    "hr_silver.employee_history": """
        SELECT employee_number::TEXT AS employee_number, min(as_of) AS valid_from
        FROM (FROM january UNION ALL FROM july) GROUP BY employee_number, monthly_income, attrition""",
}


def write_exports(folder, employees):
    """Every column of the IBM layout. Between January and July a sixth leave and a fifth get a rise."""
    rng = np.random.default_rng(1)
    cells = {
        column.name: rng.integers(0, 2 if column.kind == "boolean" else 9, employees)
        for column in BRONZE_EMPLOYEES.columns
    }
    words = [column.name for column in BRONZE_EMPLOYEES.columns if column.kind == "text"]
    january = pl.DataFrame(cells).with_columns(pl.format(f"{name} {{}}", name).alias(name) for name in words)
    january = january.with_columns(
        employee_number=pl.int_range(pl.len()) + 1,
        attrition=pl.lit("No"),
        monthly_income=rng.lognormal(8.5, 0.6, employees).astype(int),
        as_of=pl.date(2026, 1, 1),
    )
    july = january.with_columns(
        attrition=np.where(rng.random(employees) < 1 / 6, "Yes", "No"),
        monthly_income=pl.col("monthly_income") + pl.Series((rng.random(employees) < 0.2) * 200),
        as_of=pl.date(2026, 7, 1),
    )
    january.write_csv(folder / "january.csv")
    july.write_csv(folder / "july.csv")


def timed(employees, repeats):
    """A row of the table, once attrition, z-scores and history agree with DuckDB's."""
    with tempfile.TemporaryDirectory() as scratch, duckdb.connect() as peer:
        folder, ours = Path(scratch), Path(scratch, "warehouse")
        write_exports(folder, employees)
        run = [*MEDALLION, "run", "hr", "--input_path", folder / "*.csv", "--warehouse", ours]
        cost = side_by_side({"medallion": (run, ours)}, repeats)["medallion"]
        for path in folder.glob("*.csv"):
            peer.read_csv(path).create_view(path.stem)
        for table, sql in ANSWERS.items():
            assert_table_is(ours, table, peer.sql(sql).pl())
    return employees, *cost


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--employees", type=int, nargs="+", default=[1_470, 14_700, 147_000])
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    print_table(["Employees, exported twice", "Seconds", "GB"], (timed(n, args.repeats) for n in args.employees))


if __name__ == "__main__":
    main()
