# A cluster with two add-ons. On a real hub, registration creates the first two objects.
apiVersion: cluster.open-cluster-management.io/v1
kind: ManagedCluster
metadata:
  name: store-1
spec:
  hubAcceptsClient: true
---
apiVersion: v1
kind: Namespace
metadata:
  name: store-1
---
apiVersion: addon.open-cluster-management.io/v1alpha1
kind: ManagedClusterAddOn
metadata:
  name: search
  namespace: store-1
spec: {}
---
apiVersion: addon.open-cluster-management.io/v1alpha1
kind: ManagedClusterAddOn
metadata:
  name: policy
  namespace: store-1
spec: {}
