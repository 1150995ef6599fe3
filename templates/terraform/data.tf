# Where code, files, tables and messages are kept.

locals {
  datasets = merge(
    { for pair in setproduct(local.domains, ["bronze", "silver", "gold", "ops", "staging"]) : join("_", pair) => pair[1] },
    { flows = "flows", flows_ops = "ops", flows_staging = "staging" },
  )
}

resource "google_storage_bucket" "bucket" {
  for_each   = local.env.buckets
  depends_on = [google_project_service.api]

  name                        = each.value
  location                    = each.key == "lake" ? local.env.location : local.env.region
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"

  versioning {
    enabled = each.key == "templates"
  }

  # Staged files come and go in every run, and soft-deleted ones are billed.
  soft_delete_policy {
    retention_duration_seconds = each.key == "staging" ? 0 : 7 * 86400
  }

  # Only under frames/: a stream that runs for months still needs what its launcher staged.
  dynamic "lifecycle_rule" {
    for_each = each.key == "staging" ? ["frames/"] : []

    content {
      action {
        type = "Delete"
      }
      condition {
        age            = 14
        matches_prefix = [lifecycle_rule.value]
      }
    }
  }
}

resource "google_artifact_registry_repository" "images" {
  depends_on = [google_project_service.api]

  repository_id = local.env.registry
  location      = local.env.region
  format        = "DOCKER"

  docker_config {
    immutable_tags = true
  }
}

resource "google_bigquery_dataset" "dataset" {
  for_each   = local.datasets
  depends_on = [google_project_service.api]

  dataset_id                  = each.key
  location                    = local.env.location
  labels                      = { managed_by = "medallion" }
  default_table_expiration_ms = each.value == "staging" ? 86400 * 1000 : null
}

resource "google_pubsub_topic" "stream" {
  for_each   = local.streams
  depends_on = [google_project_service.api]

  name = each.key
}

# No dead-letter topic, ordering or exactly-once delivery: Dataflow advises against them, and the pipeline keeps
# dead letters and drops repeats itself.
resource "google_pubsub_subscription" "stream" {
  for_each = local.streams

  name                       = each.key
  topic                      = google_pubsub_topic.stream[each.key].id
  ack_deadline_seconds       = 60
  message_retention_duration = "${7 * 86400}s"
  retain_acked_messages      = true # Dataflow acknowledges before the commit, so a cancelled job needs them again.

  expiration_policy {
    ttl = "" # Never.
  }
}
