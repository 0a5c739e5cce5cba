# The built-in Fleet rule, written out as a dry run. A policy named fleet replaces the built-in one, so while this is
# applied nothing is removed, and its status lists the members that are leaving.
apiVersion: hubtender.dev/v1alpha1
kind: CleanupPolicy
metadata:
  name: fleet
spec:
  owner: {apiVersion: cluster.kubernetes-fleet.io/v1beta1, kind: MemberCluster}
  after: 15m
  namespace: fleet-member-${owner.metadata.name}
  targets:
    - apiVersion: networking.fleet.azure.com/v1alpha1
      kind: EndpointSliceImport
      finalizers: ["*", orphan]
      includeLive: true
  dryRun: true
