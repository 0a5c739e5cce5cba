# A ManifestWork's finalizer is removed by the managed cluster's agent. When that cluster is dead, its works hold its
# namespace for ever. This releases them; whatever they deployed stays in the cluster, should it come back.
apiVersion: hubtender.dev/v1alpha1
kind: CleanupPolicy
metadata:
  name: ocm-works
spec:
  owner: {apiVersion: cluster.open-cluster-management.io/v1, kind: ManagedCluster}
  after: 15m
  namespace: ${owner.metadata.name}
  namespaceLabel: open-cluster-management.io/cluster-name
  targets:
    - apiVersion: work.open-cluster-management.io/v1
      kind: ManifestWork
      finalizers: [cluster.open-cluster-management.io/manifest-work-cleanup]
