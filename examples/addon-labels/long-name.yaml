# Accepted with a warning: this name is one character too long for a label.
apiVersion: addon.open-cluster-management.io/v1alpha1
kind: ManagedClusterAddOn
metadata:
  name: observability-metrics-collector-for-regional-edge-gateways
  namespace: store-1
spec: {}
