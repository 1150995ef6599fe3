from datetime import date

import pytest

from dataflow.pipelines.markets.contracts import DAILY_BARS
from dataflow.pipelines.markets.gold.daily_bars_gold.pipeline import COUNTS, build, daily_bars, stretches
from dataflow.pipelines.markets.silver.bars_silver_batch.pipeline import enrich
from tests.dataflow.markets.bars import HEADER, SILVER, bar, read_bars

GOLD = f"{SILVER} daily_bars_gold"


def at(clock, **values):
    return bar(f"2024-03-15 {clock}", **values)


def test_a_day_is_built_from_its_regular_hours(lab):
    bars = [at("16:00", price=30, volume=300, spread=3), at("09:30"), at("09:29", price=1), at("16:01", price=99)]
    lab.run(SILVER, lab.file("a.csv", HEADER + "".join(bars) + at("12:00", price=-5)))
    with lab.test_pipeline(DAILY_BARS) as pipeline:
        build(pipeline)

    assert lab.rows(DAILY_BARS).drop("schema_version").to_dicts() == [
        {"symbol": "AAA", "trade_date": date(2024, 3, 15), "open": 10, "high": 33, "low": 10, "close": 33}
        | {
            "volume": 400,
            "vwap": pytest.approx((34 / 3 + 3 * 32) / 4),
            "max_spread": 3,
            "bar_count": 2,
            "interval": "1m",
        }
    ]
    assert lab.rows(DAILY_BARS, *DAILY_BARS.schema).schema == DAILY_BARS.schema


def test_a_correction_replaces_its_day_and_reads_no_other(lab):
    lab.run(GOLD, lab.file("a.csv", HEADER + at("09:30") + at("09:31") + bar("2024-03-14 09:30")))
    run = lab.run(GOLD, lab.file("b.csv", HEADER + at("09:31", volume=5)))["daily_bars_gold"]
    assert lab.rows(DAILY_BARS, "trade_date", "volume").rows() == [(date(2024, 3, 14), 100), (date(2024, 3, 15), 105)]
    assert (run.rows_read, run.written) == (2, 1)


@pytest.mark.parametrize(
    ("bars", "chosen"),
    [
        ([at("09:30"), at("15:59"), bar("2024-03-15", interval="1d")], ["1d"]),
        ([at("09:30"), at("12:00"), at("09:30", interval="5m"), at("12:00", interval="5m")], ["5m"]),
        ([at("09:30"), at("15:59"), at("09:30", interval="1h"), at("15:30", interval="1h")], ["1m"]),
        ([bar("2024-03-11", interval="1wk"), bar("2024-03-01", interval="1mo"), at("09:30")], ["1m"]),
    ],
)
def test_one_interval_makes_the_day(lab, bars, chosen):
    silver = enrich(read_bars(lab, "a.csv", HEADER + "".join(bars)).rows)
    assert daily_bars(stretches(silver.filter(COUNTS)))["interval"].to_list() == chosen


def test_a_day_without_volume_has_no_vwap(lab):
    assert daily_bars(stretches(enrich(read_bars(lab, "a.csv", HEADER + at("09:30", volume=0)).rows)))[
        "vwap"
    ].to_list() == [None]
