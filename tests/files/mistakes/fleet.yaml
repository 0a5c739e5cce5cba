# Every object here has a mistake, for the tests of `hubtender check`.
apiVersion: addons.cluster.x-k8s.io/v1beta1
kind: ClusterResourceSet
metadata:
  name: base
  labels: {hubtender.dev/managed: "true"}
spec:
  clusterSelector:
    matchLabels:
      example.org/tier: not valid
  resources:
    - {kind: ConfigMap, name: literal}
    - {kind: ConfigMap, name: exported}
    - {kind: Secret, name: opaque}
    - {kind: ConfigMap, name: absent}
    - {kind: ConfigMap, name: unquoted}
    - {kind: ConfigMap, name: elsewhere}
---
apiVersion: hubtender.dev/v1alpha1
kind: Delivery
metadata: {name: cni}
spec:
  memberSelector: {matchLabels: {région: eu}}
  sources:
    - {kind: ConfigMap, name: templated, template: true}
  dependsOn: [crds]
  onWithdrawal: Delete
  rollout:
    stages:
      - name: canary
        selector: {matchLabels: {ring: "0"}}
        soak: soon
---
apiVersion: hubtender.dev/v1alpha1
kind: Delivery
metadata: {name: crds}
spec:
  memberSelector:
    matchLabels:
      ring: 0
  sources: []
  drift: repair
---
apiVersion: hubtender.dev/v1alpha1
kind: Delivery
metadata: {name: loop}
spec:
  memberSelector: {matchLabels: {ring: "0"}}
  sources: [{kind: Secret, name: encoded}]
  dependsOn: [loop]
---
kind: Member
apiVersion: hubtender.dev/v1
metadata: {name: old}
spec: {kubeconfigSecretRef: {name: old-kubeconfig}}
---
apiVersion: v1
kind: List
items:
  - apiVersion: hubtender.dev/v1alpha1
    kind: Member
    metadata: {name: edge}
    spec:
      kubeconfigSecretRef:
        name: other/secret
  - apiVersion: hubtender.dev/v1alpha1
    kind: CleanupPolicy
    metadata: {name: works}
    spec:
      owner: {apiVersion: example.org/v1, kind: Owner}
      after: 15
      targets: []
---
apiVersion: hubtender.dev/v1alpha1
kind: CleanupPolicy
metadata: {name: slow}
spec:
  owner: {apiVersion: example.org/v1, kind: Owner}
  after: a while
  namespace: ${owner.metadata.name}
  targets: [{apiVersion: example.org/v1, kind: Work, finalizers: [example.org/work]}]
---
apiVersion: hubtender.dev/v1alpha1
kind: ChildSync
metadata: {name: copies}
spec:
  parent: {apiVersion: example.org/v1, kind: Database}
  child:
    template:
      apiVersion: v1
      kind: ConfigMap
      metadata: {namespace: copies}
      data:
        size: ${parnet.spec.size}
---
apiVersion: addon.open-cluster-management.io/v1alpha1
kind: ManagedClusterAddOn
metadata:
  name: an-add-on-whose-name-is-much-too-long-to-fit-into-the-key-of-a-label
