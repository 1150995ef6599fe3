"""What protects a table and would not outlive its replacement. A commit must never open rows to more readers."""

from collections.abc import Iterator

from google.cloud import bigquery

from shared.common.contracts.table import Table
from shared.common.errors import MedallionError
from shared.common.warehouse.bigquery.service import CALL, Service

_COLUMN_POLICIES = ("policyTags", "dataPolicies", "dataPolicyList")


def column_policies(field: bigquery.SchemaField) -> dict[str, object]:
    """Who may read the column, in the API's terms."""
    given = {key: field.to_api_repr().get(key) for key in _COLUMN_POLICIES}
    return {key: value for key, value in given.items() if value and value != {"names": []}}


def check_replaceable(service: Service, stored: bigquery.Table, table: Table) -> None:
    """Making policies takes rights that a pipeline should not have, so it is left to the table's owner."""
    if at_risk := list(_at_risk(service, stored, table)):
        raise MedallionError(
            f"BigQuery must replace {table.id} to follow its contract, which would drop {', '.join(at_risk)}. "
            "Nothing was written.\nClose the table to its readers, remove those, run again, and then restore them."
        )


def _at_risk(service: Service, stored: bigquery.Table, table: Table) -> Iterator[str]:
    for field in stored.schema:
        if column_policies(field) and field.name not in table.schema:  # Its values may move to another column.
            yield f"the policy on column {field.name}"
    with service.explained():
        grants = service.client.get_iam_policy(stored, **CALL).bindings
    yield from (f"the grant of {grant['role']}" for grant in grants)
    for policy in service.get(f"{stored.path}/rowAccessPolicies").get("rowAccessPolicies", []):
        yield f"the row access policy {policy['rowAccessPolicyReference']['policyId']}"
