# Shaped like a real add-on, with the habits that server-side apply or a YAML 1.2 parser would trip on.
apiVersion: agents.example.org/v1
kind: AgentPool
metadata:
  name: default
spec:
  cidr: 192.168.0.0/16
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: network-agent
  namespace: network-agent
spec:
  selector:
    matchLabels: &labels
      app: network-agent
  template:
    metadata:
      labels: *labels
    spec:
      hostNetwork: yes
      serviceAccountName: network-agent
      containers:
        - name: agent
          image: registry.example.org/network-agent:1.0
          fieldFromAnotherRelease: true
          securityContext: {privileged: true}
          env:
            - {name: POD_CIDR, value: "${POD_CIDR}"}
            - {name: MODE, value: first}
            - {name: MODE, value: second}
      volumes:
        - name: settings
          configMap: {name: settings, defaultMode: 0644}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: network-agent
  namespace: network-agent
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: network-agent
  namespace: ignored-on-a-cluster-scoped-kind
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: agentpools.agents.example.org
  creationTimestamp: null
spec:
  group: agents.example.org
  scope: Cluster
  names: {kind: AgentPool, plural: agentpools}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
status:
  acceptedNames: {kind: "", plural: ""}
  conditions: []
  storedVersions: []
---
apiVersion: v1
kind: Namespace
metadata:
  name: network-agent
