"""The steps that reach an API or a database, against local servers."""

import base64
import json
import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import pytest

from shared.common.errors import MedallionError
from shared.flows import Flow, steps
from shared.flows.steps.api import rows_in
from tests.lab import ROOT
from tests.web import in_turn, serve

SECRET = "s3cr@t/w:rd"
HOURLY = {"time": ["2026-01-01T00:00", "2026-01-01T01:00"], "rain": [0.5, None]}


def rows(lab, step, **options):
    return Flow("pull").then(step).to_polars(warehouse=lab.address, **options)


def stored_text(lab):
    return b"".join(path.read_bytes() for path in Path(lab.address).rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ([{"a": 1, "at": {"city": "X"}}], [{"a": 1, "at.city": "X"}]),
        ({"n": 2, "links": [{"to": "x"}], "data": {"items": [{"a": 1}, {"a": 2}]}}, [{"a": 1}, {"a": 2}]),
        ({"latitude": 1, "hourly_units": {"a": "mm"}, "hourly": {"a": [1], "b": [2]}}, [{"a": 1, "b": 2}]),
        ([{"at": n, "daily": {"a": [1], "b": [n]}} for n in (5, 6)], [{"at": n, "a": 1, "b": n} for n in (5, 6)]),
        ({"a": 1, "tags": ["x"]}, [{"a": 1, "tags": ["x"]}]),
    ],
)
def test_a_reply_becomes_rows(document, expected):
    assert rows_in(document) == expected


def test_the_weather_example_reads_parallel_arrays(lab, medallion):
    with serve(lambda _: json.dumps({"latitude": 38.7, "hourly": HOURLY})) as site:
        changes = ("--set", f"extract.api_url={site.url}/v1/forecast", "--set", "quality.rules.min_rows=2")
        assert medallion(lab, "flow", "run", ROOT / "flows/weather_forecast.yaml", *changes)[0] == 0
    assert site.requests[0].query["hourly"] == "temperature_2m,precipitation"
    saved = json.loads((lab.folder / "weather_forecast.json").read_text())
    assert [(datetime.fromisoformat(row["time"]).hour, row["rain"]) for row in saved] == [(0, 0.5), (1, 0.5)]


def test_every_page_is_read_with_the_key_from_the_environment(lab, monkeypatch):
    monkeypatch.setenv("KEY", SECRET)
    with serve(in_turn((200, {"Link": '</?page=2>; rel="next"'}, '[{"a": 1}]'), '[{"b": "x", "a": 2.5}]')) as site:
        found = rows(lab, steps.ExtractApi(api_url=site.url, auth_type="api_key", auth_value="${KEY}"))
    assert found.to_dicts() == [{"a": 1.0, "b": None}, {"a": 2.5, "b": "x"}]
    assert [request.headers["x-api-key"] for request in site.requests] == [SECRET] * 2
    assert SECRET.encode() not in stored_text(lab)


def test_a_key_in_secret_manager_is_sent_and_never_told_or_stored(lab, monkeypatch):
    def secrets(request):
        if request.path != "/v1/projects/shop/secrets/key/versions/latest:access":
            return 403, {}, json.dumps({"error": {"code": 403, "message": "Permission denied"}})
        return json.dumps({"payload": {"data": base64.b64encode(f"{SECRET}\n".encode()).decode()}})

    def pull(reference):
        return rows(lab, steps.ExtractApi(api_url=site.url, auth_type="api_key", auth_value=reference))

    with serve(secrets) as manager, serve(lambda _: '[{"a": 1}]') as site:
        monkeypatch.setenv("SECRET_MANAGER_EMULATOR_HOST", manager.url)
        assert pull("${projects/shop/secrets/key}").rows() == [(1,)]
        with pytest.raises(MedallionError, match=r"no database at \$\{projects/shop/secrets/key\}"):
            rows(lab, steps.ExtractSql(db_url="sqlite:///${projects/shop/secrets/key}", query="SELECT 1"))
        with pytest.raises(MedallionError, match=r"roles/secretmanager\.secretAccessor"):
            pull("${projects/shop/secrets/key/versions/2}")
    assert [request.headers["x-api-key"] for request in site.requests] == [SECRET]
    assert SECRET.encode() not in stored_text(lab)


def test_a_refusal_that_quotes_the_secret_is_told_and_stored_without_it(lab, monkeypatch):
    monkeypatch.setenv("KEY", SECRET)
    with serve(lambda _: (401, {}, json.dumps({"reason": f"bad key {SECRET}"}))) as site:
        step = steps.ExtractApi(api_url=site.url, api_params={"key": "${KEY}"})
        with pytest.raises(MedallionError, match="401") as raised:
            rows(lab, step)
    assert site.requests[0].query == {"key": SECRET}
    assert "s3cr" not in str(raised.value) and b"s3cr" not in stored_text(lab)
    monkeypatch.delenv("KEY")
    with pytest.raises(MedallionError, match="KEY is not set"):
        rows(lab, step)


@pytest.fixture
def sqlite_url(lab):
    with closing(sqlite3.connect(lab.folder / "shop.db")) as database:
        database.executescript("CREATE TABLE t(n, code); INSERT INTO t VALUES (NULL, '12'), (2, '5%'), (2.5, NULL);")
    return f"sqlite:///{lab.folder}/shop.db"


def test_sqlite_rows_keep_their_order_and_text_stays_text(lab, sqlite_url):
    step = steps.ExtractSql(db_url=sqlite_url, query="SELECT * FROM t WHERE coalesce(code, '') NOT LIKE '%;:x';")
    assert rows(lab, step, frame_rows=1).rows() == [(None, "12"), (2.0, "5%"), (2.5, None)]


def test_sqlite_is_only_read(lab, sqlite_url):
    for query in ("DELETE FROM t", "SELECT 1; DELETE FROM t"):
        with pytest.raises(ValueError, match="only reads"):
            steps.ExtractSql(db_url=sqlite_url, query=query)
    with pytest.raises(MedallionError, match="readonly"):
        rows(lab, steps.ExtractSql(db_url=sqlite_url, query="WITH a AS (SELECT 1) DELETE FROM t"))


@pytest.fixture(scope="module")
def postgres():
    """The address of a new server whose user has the password ${PASSWORD}."""
    programs = os.pathsep.join([os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))])
    initdb = shutil.which("initdb", path=programs)
    assert initdb, "Install PostgreSQL."
    user = "nobody" if os.geteuid() == 0 else None  # It will not run as root.
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as probe:
        port, control = probe.getsockname()[1], Path(initdb).resolve().with_name("pg_ctl")
        probe.close()
        Path(folder, "password").write_text(SECRET)
        if user:
            shutil.chown(folder, user)

        def call(*command):
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        call(initdb, "-D", "data", "-U", "analyst", "--pwfile=password", "-A", "scram-sha-256", "--no-sync")
        call(control, "-D", "data", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder}", "-w", "start")
        try:
            yield f"postgresql://analyst:${{PASSWORD}}@127.0.0.1:{port}/postgres"
        finally:
            call(control, "-D", "data", "-m", "immediate", "stop")


@pytest.mark.tools
def test_postgresql_rows_keep_their_types(lab, postgres, monkeypatch):
    monkeypatch.setenv("PASSWORD", SECRET)
    query = """
        SELECT n, (n / 4.0)::numeric(8, 2) AS part, DATE '2026-01-01' + n AS day, nullif(n, 1) || '%' AS share,
               jsonb_build_object('n', n) AS extra, TIMESTAMPTZ '2026-01-01 12:00+02' AS at
        FROM generate_series(1, 5) n ORDER BY n"""
    found = rows(lab, steps.ExtractSql(db_url=postgres, query=query), frame_rows=2)
    assert found.drop("at").rows() == [
        (n, Decimal(n) / 4, date(2026, 1, 1 + n), f"{n}%" if n > 1 else None, f'{{"n":{n}}}') for n in range(1, 6)
    ]
    assert found["at"][0].isoformat() == "2026-01-01T10:00:00+00:00"


@pytest.mark.tools
@pytest.mark.parametrize(
    ("password", "query", "message"),
    [
        (SECRET, "SELECT 1 AS n INTO made", "read-only transaction|must not specify INTO|not allowed"),
        (SECRET, "SELECT oid FROM pg_class FOR UPDATE", "read-only transaction"),
        (SECRET, "SELECT * FROM absent", 'relation "absent" does not exist'),
        ("s3cr-wrong", "SELECT 1", "password authentication failed"),
    ],
)
def test_postgresql_refuses_a_write_or_a_mistake_in_its_own_words(lab, postgres, monkeypatch, password, query, message):
    monkeypatch.setenv("PASSWORD", password)
    with pytest.raises(MedallionError, match=message):
        rows(lab, steps.ExtractSql(db_url=postgres, query=query))
    assert b"s3cr" not in stored_text(lab)
