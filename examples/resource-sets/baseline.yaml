# Gives every Cluster labelled `environment: production` a namespace, an account and its settings.
# On Cluster API 1.10 or older, write the set's apiVersion as addons.cluster.x-k8s.io/v1beta1.
apiVersion: v1
kind: ConfigMap
metadata:
  name: baseline
data:
  # Order does not matter: the Namespace is applied first.
  agent.yaml: |
    apiVersion: v1
    kind: ServiceAccount
    metadata: {name: agent, namespace: platform}
    ---
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: agent-settings, namespace: platform}
    data: {logLevel: info}
  namespace.yaml: |
    apiVersion: v1
    kind: Namespace
    metadata: {name: platform}
---
apiVersion: v1
kind: Secret
metadata:
  name: baseline-credentials
# Only a Secret of this type may be copied into other clusters.
type: addons.cluster.x-k8s.io/resource-set
stringData:
  credentials.yaml: |
    apiVersion: v1
    kind: Secret
    metadata: {name: agent-credentials, namespace: platform}
    stringData: {token: replace-me}
---
apiVersion: addons.cluster.x-k8s.io/v1beta2
kind: ClusterResourceSet
metadata:
  name: baseline
  labels:
    # Hands this set to hubtender. Not needed with --cluster-resource-sets=all.
    hubtender.dev/managed: "true"
spec:
  clusterSelector:
    matchLabels: {environment: production}
  # Follow changes to the sources. The default, ApplyOnce, only creates what is missing, once.
  strategy: Reconcile
  resources:
    - {kind: ConfigMap, name: baseline}
    - {kind: Secret, name: baseline-credentials}
