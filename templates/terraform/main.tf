# One environment's Google Cloud resources. Names come from environments/ENV.yaml, and datasets and topics from the
# pipelines' folders, so apply this again after adding a domain or a stream. See docs/deploying.md.

terraform {
  required_version = ">= 1.7"

  required_providers {
    google = {
      source  = "hashicorp/google"
      version = "~> 7.33"
    }
  }

  backend "gcs" {}
}

variable "env" {
  description = "The name of a file in environments/, and of the GitHub environment that may deploy to it."
  type        = string

  validation {
    condition     = can(regex("^[a-z][a-z0-9-]*$", var.env))
    error_message = "Give a name such as dev or prod."
  }
}

variable "github_repository_id" {
  description = "From `gh api repos/OWNER/NAME --jq .id`. Unlike a name, it cannot pass to another owner."
  type        = string

  validation {
    condition     = can(regex("^[0-9]+$", var.github_repository_id))
    error_message = "Give the repository's numeric id."
  }
}

variable "analysts" {
  description = "Who may read gold, such as group:analysts@example.com."
  type        = set(string)
  default     = []
}

variable "publishers" {
  description = "Who may publish to the streams' topics."
  type        = set(string)
  default     = []
}

locals {
  root      = "${path.module}/../.."
  env       = yamldecode(file("${local.root}/environments/${var.env}.yaml"))
  pipelines = "${local.root}/dataflow/pipelines"
  domains   = [for path in fileset(local.pipelines, "*/contracts.py") : dirname(path)]
  streams   = toset([for path in fileset(local.pipelines, "*/bronze/*_bronze_stream/pipeline.py") : basename(dirname(path))])
}

provider "google" {
  project = local.env.project
  region  = local.env.region
}

resource "google_project_service" "api" {
  for_each = toset([
    "artifactregistry", "bigquery", "bigqueryconnection", "bigquerystorage", "cloudbuild", "cloudresourcemanager",
    "compute", "dataflow", "iam", "iamcredentials", "logging", "pubsub", "serviceusage", "storage", "sts",
  ])

  service            = "${each.key}.googleapis.com"
  disable_on_destroy = false
}

output "github_variables" {
  description = "Set these as variables of the GitHub environment of the same name."
  value = {
    WORKLOAD_IDENTITY_PROVIDER = google_iam_workload_identity_pool_provider.github.name
    DEPLOY_SERVICE_ACCOUNT     = google_service_account.account["deployer"].email
  }
}

output "topics" {
  description = "Where to publish each stream's messages."
  value       = { for name, topic in google_pubsub_topic.stream : name => topic.id }
}
