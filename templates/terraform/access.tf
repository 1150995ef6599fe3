# Who may do what. Each role is granted on the narrowest resource that takes it.
#
#   worker     runs launchers and Dataflow jobs
#   builder    runs Cloud Build
#   deployer   `medallion deploy` and `rollback`, from GitHub
#   scheduler  `medallion fetch` and `launch`, from Airflow

locals {
  member = {
    for name, id in local.env.service_accounts : name => "serviceAccount:${id}@${local.env.project}.iam.gserviceaccount.com"
  }
  gold = [for name, layer in local.datasets : name if layer == "gold"]

  on_project = concat(
    [
      [local.member.worker, "roles/dataflow.worker"],
      [local.member.worker, "roles/bigquery.jobUser"],
      [local.member.worker, "roles/bigquery.readSessionUser"],
      [local.member.worker, "projects/${local.env.project}/roles/${google_project_iam_custom_role.policies.role_id}"],
      [local.member.builder, "roles/logging.logWriter"],
      [local.member.deployer, "roles/cloudbuild.builds.editor"],
      [local.member.deployer, "roles/dataflow.viewer"],
      [local.member.deployer, "roles/bigquery.jobUser"],
      [local.member.scheduler, "roles/dataflow.developer"],
      [local.member.scheduler, "roles/bigquery.jobUser"],
    ],
    [for analyst in var.analysts : [analyst, "roles/bigquery.jobUser"]],
  )

  on_buckets = [
    ["templates", "worker", "roles/storage.objectViewer"],
    ["templates", "builder", "roles/storage.objectViewer"],
    ["templates", "deployer", "roles/storage.objectUser"],
    ["templates", "scheduler", "roles/storage.objectViewer"],
    ["staging", "worker", "roles/storage.objectUser"],
    ["landing", "worker", "roles/storage.objectViewer"],
    ["landing", "scheduler", "roles/storage.objectUser"],
  ]

  on_datasets = concat(
    [for name in keys(local.datasets) : [name, local.member.worker, "roles/bigquery.dataEditor"]],
    [
      for pair in setproduct(local.gold, setunion(var.analysts, [local.member.scheduler])) :
      [pair[0], pair[1], "roles/bigquery.dataViewer"]
    ],
  )
}

resource "google_service_account" "account" {
  for_each   = local.env.service_accounts
  depends_on = [google_project_service.api]

  account_id   = each.value
  display_name = "Medallion ${each.key}"
}

# A commit looks for row access policies before it replaces a table. The predefined roles that list them also edit them.
resource "google_project_iam_custom_role" "policies" {
  depends_on = [google_project_service.api]

  role_id     = "medallionRowPolicyViewer"
  title       = "Medallion row policy viewer"
  permissions = ["bigquery.rowAccessPolicies.list"]
}

resource "google_project_iam_member" "grant" {
  for_each   = { for grant in local.on_project : join(" ", grant) => grant }
  depends_on = [google_service_account.account]

  project = local.env.project
  member  = each.value[0]
  role    = each.value[1]
}

# A rollback reads each table's commit log, and nothing else in the ops datasets: dead letters hold raw rows.
resource "google_project_iam_member" "commit_logs" {
  depends_on = [google_service_account.account]

  project = local.env.project
  member  = local.member.deployer
  role    = "roles/bigquery.dataViewer"

  condition {
    title      = "Commit logs only"
    expression = "resource.name.extract('_ops/tables/log__{table}') != ''"
  }
}

resource "google_storage_bucket_iam_member" "grant" {
  for_each   = { for grant in local.on_buckets : join(" ", grant) => grant }
  depends_on = [google_service_account.account]

  bucket = google_storage_bucket.bucket[each.value[0]].name
  member = local.member[each.value[1]]
  role   = each.value[2]
}

resource "google_bigquery_dataset_iam_member" "grant" {
  for_each   = { for grant in local.on_datasets : join(" ", grant) => grant }
  depends_on = [google_service_account.account]

  dataset_id = google_bigquery_dataset.dataset[each.value[0]].dataset_id
  member     = each.value[1]
  role       = each.value[2]
}

resource "google_artifact_registry_repository_iam_member" "grant" {
  for_each   = { worker = "reader", deployer = "reader", builder = "writer" }
  depends_on = [google_service_account.account]

  location   = local.env.region
  repository = google_artifact_registry_repository.images.name
  member     = local.member[each.key]
  role       = "roles/artifactregistry.${each.value}"
}

# Dataflow reads a subscription's settings as well as its messages.
resource "google_pubsub_subscription_iam_member" "worker" {
  for_each   = { for pair in setproduct(local.streams, ["subscriber", "viewer"]) : join(" ", pair) => pair }
  depends_on = [google_service_account.account]

  subscription = google_pubsub_subscription.stream[each.value[0]].name
  member       = local.member.worker
  role         = "roles/pubsub.${each.value[1]}"
}

# A launch rewinds the subscription of a stream that was cancelled.
resource "google_pubsub_subscription_iam_member" "scheduler" {
  for_each = google_pubsub_subscription_iam_member.worker

  subscription = each.value.subscription
  member       = local.member.scheduler
  role         = each.value.role
}

resource "google_pubsub_topic_iam_member" "publisher" {
  for_each = { for pair in setproduct(local.streams, var.publishers) : join(" ", pair) => pair }

  topic  = google_pubsub_topic.stream[each.value[0]].name
  member = each.value[1]
  role   = "roles/pubsub.publisher"
}

resource "google_service_account_iam_member" "acts_as" {
  for_each = { deployer = "builder", scheduler = "worker" }

  service_account_id = google_service_account.account[each.value].name
  member             = local.member[each.key]
  role               = "roles/iam.serviceAccountUser"
  depends_on         = [google_service_account.account]
}
