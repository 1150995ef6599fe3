import json
from datetime import UTC, date, datetime, time
from decimal import Decimal

import polars as pl

from shared.tooling.output import as_text

CELLS = [
    ('a "b"\\\n\x00}\u00e9', 'a "b"\\\n\x00}\u00e9'),
    (-(2**63), -(2**63)),
    (0.1, Decimal("0.1")),
    (float("inf"), None),
    (Decimal("12345678901234567890.10"), Decimal("12345678901234567890.10")),
    (True, True),
    (date(2026, 3, 2), "2026-03-02"),
    (datetime(2026, 3, 2, 4, 5, tzinfo=UTC), "2026-03-02T04:05:00+00:00"),
    (datetime(2026, 3, 2, 4, 5, 6, 7000), "2026-03-02T04:05:06.007000"),
    (time(4, 5), "04:05:00"),
    (b"\xff", "/w=="),
    ([{"x": Decimal("1.5")}], [{"x": Decimal("1.5")}]),
]


def test_json_keeps_every_type_and_null_across_frames():
    frame = pl.DataFrame({f'"{n}"': [cell, None] for n, (cell, _) in enumerate(CELLS)})
    expected = dict(zip(frame.columns, (value for _, value in CELLS), strict=True))

    text = "".join(as_text([frame.clear(), frame, frame.head(1)], "json"))

    assert json.loads(text, parse_float=Decimal) == [expected, dict.fromkeys(expected), expected]
