"""The staff flow beside the same steps in pandas. `flow_steps` times each step, and flows on few rows."""

import argparse
import filecmp
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from tests.benchmarks.timing import MEDALLION, print_costs, side_by_side

FLOW = Path(__file__).parents[2] / "flows" / "staff_cleanup.yaml"
PANDAS = """
import pathlib, sys
import pandas as pd

rows = pd.read_csv(sys.argv[1])
empty = rows.isna().sum()
print(len(rows) >= 10, empty.sum() / rows.size, rows.duplicated().sum(), empty)
rows = rows.drop(columns=["EmployeeCount", "Over18", "StandardHours"])
income = rows["MonthlyIncome"]
rows = rows[~((income - income.mean()).abs() / income.std() > 3)].dropna()
pathlib.Path(sys.argv[2]).parent.mkdir()
rows.to_csv(sys.argv[2], index=False)
"""
WORDS = {
    "Attrition": ["No", "Yes"],
    "BusinessTravel": ["Travel_Rarely", "Travel_Frequently", "Non-Travel"],
    "Department": ["Sales", "Research & Development", "Human Resources"],
    "EducationField": ["Life Sciences", "Medical", "Marketing", "Technical Degree"],
    "Gender": ["Female", "Male"],
    "JobRole": ["Sales Executive", "Research Scientist", "Laboratory Technician", "Manager"],
    "MaritalStatus": ["Single", "Married", "Divorced"],
    "Over18": ["Y"],
    "OverTime": ["No", "Yes"],
}
GREATEST = {
    "Age": 60,
    "DailyRate": 1500,
    "HourlyRate": 100,
    "MonthlyRate": 27_000,
    "DistanceFromHome": 30,
    "PercentSalaryHike": 25,
    "NumCompaniesWorked": 9,
    "TotalWorkingYears": 40,
    "TrainingTimesLastYear": 6,
    **dict.fromkeys(["YearsAtCompany", "YearsInCurrentRole", "YearsSinceLastPromotion", "YearsWithCurrManager"], 18),
    **dict.fromkeys(["Education", "JobInvolvement", "JobLevel", "PerformanceRating", "StockOptionLevel"], 4),
    **dict.fromkeys(["EnvironmentSatisfaction", "JobSatisfaction", "RelationshipSatisfaction", "WorkLifeBalance"], 4),
}
GAPPY = ("EnvironmentSatisfaction", "JobSatisfaction", "NumCompaniesWorked", "TotalWorkingYears", "WorkLifeBalance")


def write_staff(path, rows, seed):
    """The 35 columns of the usual attrition export, with 2% of five of them empty, as pandas would save them."""
    draw = np.random.default_rng(seed)
    with path.open("wb") as file:
        for start in range(0, rows, 250_000):
            n = min(rows - start, 250_000)
            frame = pl.DataFrame(
                {
                    "EmployeeNumber": np.arange(start, start + n),
                    "MonthlyIncome": draw.lognormal(8.5, 0.6, n).astype(int),
                }
                | {name: pl.Series(words).gather(draw.integers(len(words), size=n)) for name, words in WORDS.items()}
                | {name: draw.integers(1, greatest + 1, n) for name, greatest in GREATEST.items()}
            )
            gaps = (pl.when(pl.Series(draw.random(n) > 0.02)).then(pl.col(name).cast(float)) for name in GAPPY)
            frame.with_columns(*gaps, EmployeeCount=1, StandardHours=80).write_csv(file, include_header=not start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"rows": 5_000_000, "seed": 1, "repeats": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        write_staff(source := work / "staff.csv", args.rows, args.seed)
        ours, theirs = work / "medallion" / "out.csv", work / "pandas" / "out.csv"
        changes = [
            f"--set=extract.file_path={source}",
            f"--set=save.path={ours}",
            f"--warehouse={ours.parent}/warehouse",
        ]
        contenders = {
            "pandas": ([sys.executable, "-c", PANDAS, source, theirs], theirs.parent),
            "medallion": ([*MEDALLION, "flow", "run", FLOW, *changes], ours.parent),
        }
        print(f"{args.rows:,} employees, {source.stat().st_size / 1e6:,.0f} MB")
        print_costs(side_by_side(contenders, args.repeats))
        assert filecmp.cmp(ours, theirs, shallow=False), "The two outputs differ."


if __name__ == "__main__":
    main()
