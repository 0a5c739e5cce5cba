# A Fleet member whose agent will never remove its finalizer, for trying policies on a hub where Fleet does not run.
apiVersion: cluster.kubernetes-fleet.io/v1beta1
kind: MemberCluster
metadata:
  name: lost
  finalizers: [kubernetes-fleet.io/membercluster-finalizer]
spec:
  identity: {kind: User, name: lost}
---
apiVersion: v1
kind: Namespace
metadata:
  name: fleet-member-lost
---
apiVersion: networking.fleet.azure.com/v1alpha1
kind: EndpointSliceImport
metadata:
  name: web
  namespace: fleet-member-lost
  finalizers: [networking.fleet.azure.com/endpointsliceimport-cleanup]
spec:
  addressType: IPv4
  endpoints: [{addresses: [192.0.2.1]}]
  endpointSliceReference:
    {clusterId: other, kind: EndpointSlice, namespace: shop, name: web, namespacedName: shop/web, uid: "1", generation: 1, resourceVersion: "1"}
  ownerServiceReference: {namespace: shop, name: web, namespacedName: shop/web}
