# Copies each labelled Secret to the Member that its label names, and deletes the copy with it.
apiVersion: hubtender.dev/v1alpha1
kind: ChildSync
metadata:
  name: secret-copies
spec:
  members: {namespace: default}
  parent:
    apiVersion: v1
    kind: Secret
    namespace: default
    selector:
      matchExpressions:
        - {key: example.org/copy-to, operator: Exists}
  child:
    member: ${parent.metadata.labels['example.org/copy-to']}
    template:
      apiVersion: v1
      kind: Secret
      metadata:
        name: ${parent.metadata.name}
      type: ${parent.type}
      data: ${parent.?data}
---
apiVersion: v1
kind: Secret
metadata:
  name: registry-login
  namespace: default
  labels: {example.org/copy-to: edge-1}
stringData:
  password: not-a-real-one
