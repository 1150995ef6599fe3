"""Datasets, tables and views, made from the contracts and kept in step with them."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from google.api_core import exceptions as api
from google.cloud import bigquery
from xxhash import xxh3_64_hexdigest

from shared.common.contracts.columns import Column
from shared.common.contracts.table import Table
from shared.common.errors import MedallionError
from shared.common.warehouse.bigquery.pieces import PART, Partitioning
from shared.common.warehouse.bigquery.policies import column_policies
from shared.common.warehouse.bigquery.service import CALL, Service, if_it_exists
from shared.common.warehouse.bigquery.sql import qualified, quoted, type_of

OURS = {"managed_by": "medallion"}
CONTRACT = "contract"  # A label: the digest of all that the table was last made to match.
STAGING_LIFE = timedelta(days=1)
_STANDARD = {"INTEGER": "INT64", "FLOAT": "FLOAT64", "BOOLEAN": "BOOL"}


def is_ours(table: Any) -> bool:
    return bool(OURS.items() <= table.labels.items())


def columns_of(table: Table) -> tuple[Column, ...]:
    return (*table.stored_columns, PART)


def fields_of(
    columns: Sequence[Column], stored: Sequence[bigquery.SchemaField] = (), loose: bool = False
) -> list[bigquery.SchemaField]:
    """A stored column keeps its policies, which say who may read it. With `loose`, no column becomes required."""
    policies = {field.name: column_policies(field) for field in stored}
    required = {field.name for field in stored if field.mode == "REQUIRED"}
    fields = (
        bigquery.SchemaField(
            quoted(column.name).strip("`"),
            type_of(column),
            "REQUIRED" if column.required and (column.name in required or not loose) else "NULLABLE",
            description=column.description[:1024],
        )
        for column in columns
    )
    return [bigquery.SchemaField.from_api_repr(each.to_api_repr() | policies.get(each.name, {})) for each in fields]


def partitioning_of(table: Table) -> Partitioning | None:
    kinds = {column.name: column.kind for column in table.stored_columns}
    return Partitioning(table.partition_by, kinds[table.partition_by], table.grain) if table.partition_by else None


def stored_partitioning(stored: bigquery.Table) -> Partitioning | None:
    if (by := stored.time_partitioning) is None:
        return None
    is_date = any(field.name == by.field and field.field_type == "DATE" for field in stored.schema)
    return Partitioning(by.field, "date" if is_date else "timestamp", by.type_.lower())


def clustering_of(table: Table) -> list[str]:
    usable = {column.name for column in table.stored_columns if column.kind not in ("double", "bytes")}
    return [*[name for name in table.cluster_by if name in usable][:3], PART.name]


def can_hold(stored: bigquery.Table, table: Table) -> bool:
    """Whether the stored table can take the contract's rows, once it has gained and relaxed columns."""
    types = {column.name: type_of(column) for column in columns_of(table)}
    return all(
        _STANDARD.get(field.field_type, field.field_type) == types[field.name]
        if field.name in types
        else field.mode != "REQUIRED"
        for field in stored.schema
    )


def is_outgrown(stored: bigquery.Table, table: Table) -> bool:
    """Whether the contract has changed in a way that BigQuery cannot follow in place."""
    names, columns = {field.name for field in stored.schema}, columns_of(table)
    return (
        not can_hold(stored, table)
        or not {c.name for c in columns if c.required} <= names <= {c.name for c in columns}
        or stored_partitioning(stored) != partitioning_of(table)
    )


@dataclass(frozen=True)
class Tables:
    service: Service
    location: str

    def make_dataset(self, name: str, table_life: timedelta | None = None) -> None:
        client, dataset = self.service.client, bigquery.Dataset(f"{self.service.project}.{name}")
        dataset.location, dataset.labels = self.location, dict(OURS)
        if table_life:
            dataset.default_table_expiration_ms = table_life // timedelta(milliseconds=1)
        with self.service.explained():
            try:  # Looking first spares the right to create datasets where they were made beforehand.
                client.get_dataset(dataset.reference, **CALL)
            except api.NotFound:
                client.create_dataset(dataset, exists_ok=True, **CALL)

    def make(self, table: Table, name: str, like: bigquery.Table | None = None) -> bigquery.Table:
        made = bigquery.Table(self.service.path(name), fields_of(columns_of(table), like.schema if like else ()))
        made.description, made.clustering_fields = table.description, clustering_of(table)
        made.labels = _labels(table)
        if by := partitioning_of(table):
            made.time_partitioning = bigquery.TimePartitioning(by.grain.upper(), by.column)
        if not _has_views(table):
            made.labels[CONTRACT] = _digest(table)
        self.make_dataset(name.partition(".")[0])
        with self.service.explained():
            return self.service.client.create_table(made, exists_ok=True, **CALL)

    def align(self, table: Table, stored: bigquery.Table) -> None:
        """Bring the columns, descriptions, clustering and views up to date, if the contract has changed."""
        if stored.labels.get(CONTRACT) == _digest(table):
            return
        fields = [*stored.schema, *fields_of(columns_of(table), stored.schema, loose=True)]
        # Without the stored one's etag: two runs that align it at once want the same.
        wanted = bigquery.Table(stored.reference, list({field.name: field for field in fields}.values()))
        wanted.description, wanted.clustering_fields = table.description, clustering_of(table)
        wanted.labels = stored.labels | _labels(table) | {CONTRACT: _digest(table)}
        with self.service.explained():
            self.service.client.update_table(wanted, ["schema", "description", "clustering_fields"], **CALL)
            self._make_views(table)
            self.service.client.update_table(wanted, ["labels"], **CALL)

    def _make_views(self, table: Table) -> None:
        if table.stored_as or table.layer == "ops":
            return
        client, dataset = self.service.client, table.id.partition(".")[0]
        owner = {"view_of": xxh3_64_hexdigest(table.id.encode())}
        present = {each.table_id: each for each in client.list_tables(f"{self.service.project}.{dataset}", **CALL)}
        mine = {name for name, each in present.items() if owner.items() <= each.labels.items()}
        for view in table.views:
            if view.name in present.keys() - mine:
                raise MedallionError(f"{dataset}.{view.name} exists, and is no view of {table.id}. Rename one of them.")
            made = bigquery.Table(self.service.path(f"{dataset}.{view.name}"))
            made.view_query = view.sql.format(table=qualified(self.service.project, table.id))
            made.description, made.labels = view.description, _labels(table) | owner
            if view.name in mine:
                client.update_table(made, ["view_query", "description"], **CALL)
            else:
                client.create_table(made, exists_ok=True, **CALL)
        for name in mine - {view.name for view in table.views}:
            self.service.drop(f"{dataset}.{name}")


def location_of(service: Service, datasets: Sequence[str], default: str) -> str:
    """Where the first of them that exists is. A transaction cannot span two locations."""
    for name in datasets:
        with service.explained(), if_it_exists():
            return str(service.client.get_dataset(f"{service.project}.{name}", **CALL).location)
    return default


def _has_views(table: Table) -> bool:
    return bool(table.views) and not table.stored_as


def _labels(table: Table) -> dict[str, str]:
    named = {"domain": table.domain, "layer": table.layer, "pipeline": table.pipeline}
    return OURS | {key: re.sub(r"[^a-z0-9_-]", "_", value.lower())[:63] for key, value in named.items() if value}


def _digest(table: Table) -> str:
    fields = [field.to_api_repr() for field in fields_of(columns_of(table))]
    views = [vars(view) for view in table.views]
    return xxh3_64_hexdigest(json.dumps([fields, table.description, clustering_of(table), views]).encode())
