apiVersion: v2
name: hubtender
description: Admission webhooks and controllers for multi-cluster Kubernetes hubs
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [cluster-api, multicluster, open-cluster-management, fleet]
