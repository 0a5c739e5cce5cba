# Releases the Machines that still hold a Cluster two hours after its deletion. Clusters share namespaces, so the
# selector keeps each to its own. A released Machine may leave its server running: read the dry run first.
# Before Cluster API 1.11, write v1beta1.
apiVersion: hubtender.dev/v1alpha1
kind: CleanupPolicy
metadata:
  name: capi-machines
spec:
  owner: {apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster}
  after: 2h
  targets:
    - apiVersion: cluster.x-k8s.io/v1beta2
      kind: Machine
      finalizers: [machine.cluster.x-k8s.io]
      selector:
        matchLabels:
          cluster.x-k8s.io/cluster-name: ${owner.metadata.name}
  dryRun: true
