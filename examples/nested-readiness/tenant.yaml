# A nested cluster. Cluster API adds the NestedCluster's owner reference, and the control plane's provider its status.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: tenant
  namespace: default
spec:
  # The endpoint belongs here: given only on the NestedCluster, the control plane never starts.
  controlPlaneEndpoint: {host: tenant-apiserver, port: 6443}
  controlPlaneRef: {apiGroup: controlplane.cluster.x-k8s.io, kind: NestedControlPlane, name: tenant}
  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: NestedCluster, name: tenant}
---
apiVersion: controlplane.cluster.x-k8s.io/v1alpha4
kind: NestedControlPlane
metadata:
  name: tenant
  namespace: default
spec: {}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha4
kind: NestedCluster
metadata:
  name: tenant
  namespace: default
spec: {}
