# A cluster that Cluster API does not know. Create its Secret first:
#   kubectl -n fleet create secret generic edge-1-kubeconfig --from-file=value=edge-1.kubeconfig
apiVersion: hubtender.dev/v1alpha1
kind: Member
metadata:
  name: edge-1
  namespace: fleet
  labels:
    region: eu
spec:
  kubeconfigSecretRef:
    name: edge-1-kubeconfig
  labelsFrom:
    kind: ManagedCluster
    name: edge-1
    prefixes:
      - feature.open-cluster-management.io/
