# Publishing for other engines, in an environment that names a `lake` bucket.

locals {
  lakes = { for key, name in local.env.buckets : key => name if key == "lake" }
}

resource "google_bigquery_connection" "lake" {
  for_each   = local.lakes
  depends_on = [google_project_service.api]

  connection_id = "medallion-lake"
  location      = local.env.location

  cloud_resource {}
}

resource "google_storage_bucket_iam_member" "lake_writer" {
  for_each   = local.lakes
  depends_on = [google_service_account.account]

  bucket = google_storage_bucket.bucket[each.key].name
  member = local.member.worker
  role   = "roles/storage.objectUser"
}

resource "google_storage_bucket_iam_member" "lake_reader" {
  for_each = local.lakes

  bucket = google_storage_bucket.bucket[each.key].name
  member = "serviceAccount:${google_bigquery_connection.lake[each.key].cloud_resource[0].service_account_id}"
  role   = "roles/storage.objectViewer"
}

# Making a BigLake table takes bigquery.connections.delegate, which the user role lacks.
resource "google_bigquery_connection_iam_member" "worker" {
  for_each = google_bigquery_connection.lake

  location      = each.value.location
  connection_id = each.value.connection_id
  member        = local.member.worker
  role          = "roles/bigquery.connectionAdmin"
  depends_on    = [google_service_account.account]
}
