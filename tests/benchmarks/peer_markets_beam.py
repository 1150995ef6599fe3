"""The markets job as Beam is usually written: an element per row, each checked by pydantic."""

import csv
from datetime import UTC
from operator import itemgetter
from zoneinfo import ZoneInfo

import apache_beam as beam
import pyarrow as pa
from pydantic import AwareDatetime, BaseModel, Field, ValidationError, model_validator

NEW_YORK = ZoneInfo("America/New_York")
PRICES = dict.fromkeys(["open", "high", "low", "close"], pa.float64())
BRONZE = {"symbol": pa.string(), "bar_time": pa.timestamp("us", "UTC"), **PRICES, "adj_close": pa.float64()}
BRONZE |= {"volume": pa.int64(), "source": pa.string(), "line": pa.int64()}
SILVER = BRONZE | {"trade_date": pa.date32(), "spread": pa.float64(), "typical_price": pa.float64()}
GOLD = {"symbol": pa.string(), "trade_date": pa.date32(), **PRICES, "volume": pa.int64(), "bar_count": pa.int64()}
GOLD |= {"vwap": pa.float64(), "max_spread": pa.float64()}


class Bar(BaseModel):
    symbol: str = Field(alias="Symbol")
    bar_time: AwareDatetime = Field(alias="Datetime")
    open: float = Field(alias="Open")
    high: float = Field(alias="High")
    low: float = Field(alias="Low", gt=0)
    close: float = Field(alias="Close")
    adj_close: float = Field(alias="Adj Close")
    volume: int = Field(alias="Volume", ge=0)

    @model_validator(mode="after")
    def in_range(self):
        if min(self.open, self.close) < self.low or max(self.open, self.close) > self.high:
            raise ValueError("open and close must lie between low and high")
        return self


def read(path):
    with path.open(newline="") as file:
        for line, cells in enumerate(csv.DictReader(file)):
            try:
                bar = Bar.model_validate(cells).model_dump()
            except ValidationError as error:
                yield beam.TaggedOutput("dead", {"payload": ",".join(cells.values()), "error": str(error)})
            else:
                yield bar | {"bar_time": bar["bar_time"].astimezone(UTC), "source": path.name, "line": line}


def enrich(_, copies):
    bar = max(copies, key=itemgetter("source", "line"))
    return bar | {
        "trade_date": bar["bar_time"].astimezone(NEW_YORK).date(),
        "spread": bar["high"] - bar["low"],
        "typical_price": (bar["high"] + bar["low"] + bar["close"]) / 3,
    }


def summarise(_, bars):
    bars = sorted(bars, key=itemgetter("bar_time"))
    volume = sum(bar["volume"] for bar in bars)
    return bars[0] | {
        "high": max(bar["high"] for bar in bars),
        "low": min(bar["low"] for bar in bars),
        "close": bars[-1]["close"],
        "volume": volume,
        "bar_count": len(bars),
        "vwap": sum(bar["volume"] * bar["typical_price"] for bar in bars) / volume,
        "max_spread": max(bar["spread"] for bar in bars),
    }


def run(source, out):
    def store(name, columns):
        return name >> beam.io.WriteToParquet(f"{out}/{name}", pa.schema(columns), file_name_suffix=".parquet")

    def groups(pipeline, layer, time):
        rows = pipeline | beam.io.ReadFromParquet(f"{out}/{layer}-*")
        return rows | beam.Map(lambda bar: (f"{bar['symbol']} {bar[time]}", bar)) | beam.GroupByKey()

    with beam.Pipeline("FnApiRunner") as pipeline:
        rows = pipeline | beam.Create(sorted(source.iterdir())) | beam.FlatMap(read).with_outputs("dead", main="good")
        rows.good | store("bronze", BRONZE)
        rows.dead | store("dead_letters", {"payload": pa.string(), "error": pa.string()})
    with beam.Pipeline("FnApiRunner") as pipeline:
        groups(pipeline, "bronze", "bar_time") | beam.MapTuple(enrich) | store("silver", SILVER)
    with beam.Pipeline("FnApiRunner") as pipeline:
        groups(pipeline, "silver", "trade_date") | beam.MapTuple(summarise) | store("gold", GOLD)
