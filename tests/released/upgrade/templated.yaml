# A Delivery whose objects differ between members, from a ConfigMap and a Secret.
apiVersion: v1
kind: ConfigMap
metadata: {name: templated, namespace: fleet}
data:
  settings.yaml: |
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: templated-settings}
    data:
      value: ${member.metadata.name}
      cluster: ${cluster.metadata.name}
      literal: $${HOME}
  workload.yaml: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: templated-web}
    spec:
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web}}
        spec:
          containers:
            - name: web
              image: example.org/web:1
              args: ["--member=${member.metadata.name}"]
              ports: [{containerPort: 80}]
              resources: {requests: {cpu: 0.1, memory: 1024Mi}}
    ---
    apiVersion: v1
    kind: Service
    metadata: {name: templated-web}
    spec:
      selector: {app: web}
      ports: [{port: 80}]
    ---
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: {name: templated-reader}
    rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]
---
apiVersion: v1
kind: Secret
metadata: {name: templated, namespace: fleet}
type: addons.cluster.x-k8s.io/resource-set
stringData:
  login.yaml: |
    apiVersion: v1
    kind: Secret
    metadata: {name: templated-login}
    stringData: {password: not-a-real-one}
---
apiVersion: hubtender.dev/v1alpha1
kind: Delivery
metadata: {name: templated, namespace: fleet}
spec:
  memberSelector: {matchLabels: {fleet: all}}
  defaultNamespace: fleet
  sources:
    - {kind: ConfigMap, name: templated, template: true}
    - {kind: Secret, name: templated}
  health:
    # The members run no pods.
    checks: [{apiVersion: apps/v1, kind: Deployment, healthy: "${true}"}]
