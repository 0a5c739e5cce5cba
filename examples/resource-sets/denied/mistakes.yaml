# The webhook refuses this set, and names both mistakes at once.
apiVersion: v1
kind: Secret
metadata:
  name: database-password
stringData: {password: replace-me}
---
apiVersion: addons.cluster.x-k8s.io/v1beta2
kind: ClusterResourceSet
metadata:
  name: mistakes
  labels:
    hubtender.dev/managed: "true"
spec:
  clusterSelector:
    matchExpressions:
      # In needs values.
      - {key: environment, operator: In}
  resources:
    # An ordinary Secret, which was never meant to leave the hub.
    - {kind: Secret, name: database-password}
