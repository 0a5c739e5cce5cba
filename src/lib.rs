//! Admission webhooks and controllers for multi-cluster Kubernetes hubs.
