//! Local Kubernetes control planes.
