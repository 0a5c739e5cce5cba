apiVersion: v1
kind: ConfigMap
metadata: {name: literal}
data:
  good.yaml: |
    apiVersion: v1
    kind: Namespace
    metadata: {name: café}
  bad.yaml: |
    # A comment, and then an object without a name.
    apiVersion: v1
    kind: Namespace
    metadata: {name: fine}
    ---
    apiVersion: v1
    kind: Namespace
---
apiVersion: v1
kind: ConfigMap
metadata: {name: exported}
data:
  as-kubectl-prints-it: "apiVersion: v1 \nkind: Namespace\nmetadata:\n  name: one\n  labels:\n
    \   a: b\n    c: d\n    e: f\n
    \   g: h: i\n"
---
metadata: {name: "unfinished
---
apiVersion: v1
kind: ConfigMap
metadata: {name: templated}
data:
  map.yaml: |
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: one, namespace: default}
    data:
      good: ${member.metadata.name}
      bad: ${membre.metadata.name}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: unquoted}
data:
  forgot-the-bar:
    apiVersion: v1
---
apiVersion: v1
kind: ConfigMap
metadata: {name: elsewhere, namespace: other}
---
apiVersion: v1
kind: Secret
metadata: {name: opaque}
---
apiVersion: v1
kind: Secret
metadata: {name: encoded}
type: addons.cluster.x-k8s.io/resource-set
data:
  base64.yaml: YTogYgpodW50ZXIyOiBiOiBjCg==
stringData:
  plain.yaml: |
    password: hunter2
    other: hunter2: hunter2
