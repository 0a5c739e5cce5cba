# Takes its decisions from spread.rs, so it needs that binary in place of hubtender.
apiVersion: hubtender.dev/v1alpha1
kind: ChildSync
metadata:
  name: spread
spec:
  decidedBy: spread
  members: {namespace: default}
  parent:
    apiVersion: v1
    kind: ConfigMap
    selector:
      matchLabels: {example.org/spread: "true"}
  child:
    template: {apiVersion: v1, kind: ConfigMap}
