# Each ChildSync has the same parents, and notes its child's UID on them.
---
# A child beside its parent.
apiVersion: hubtender.dev/v1alpha1
kind: ChildSync
metadata: {name: on-hub}
spec:
  parent: {apiVersion: v1, kind: ConfigMap, namespace: fleet, selector: {matchLabels: {role: parent}}}
  parentPatch:
    metadata:
      annotations:
        example.org/on-hub: "${child == null ? '' : child.metadata.uid}"
  child:
    template:
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: "${parent.metadata.name}-child"}
      data: {value: "${parent.data.value}", empty: ""}
---
# The API server stores stringData as data.
apiVersion: hubtender.dev/v1alpha1
kind: ChildSync
metadata: {name: secrets}
spec:
  members: {namespace: fleet, selector: {matchLabels: {fleet: all}}}
  parent: {apiVersion: v1, kind: ConfigMap, namespace: fleet, selector: {matchLabels: {role: parent}}}
  parentPatch:
    metadata:
      annotations:
        example.org/secrets: "${child == null ? '' : child.metadata.uid}"
  child:
    member: canary
    template:
      apiVersion: v1
      kind: Secret
      metadata: {name: "${parent.metadata.name}-child"}
      stringData: {value: "${parent.data.value}"}
      data: {user: YWRtaW4=}
---
# The API server gives this child an address and fills in its ports. Its name is the default one.
apiVersion: hubtender.dev/v1alpha1
kind: ChildSync
metadata: {name: services}
spec:
  members: {namespace: fleet, selector: {matchLabels: {fleet: all}}}
  parent: {apiVersion: v1, kind: ConfigMap, namespace: fleet, selector: {matchLabels: {role: parent}}}
  parentPatch:
    metadata:
      annotations:
        example.org/services: "${child == null ? '' : child.metadata.uid}"
  child:
    member: canary
    template:
      apiVersion: v1
      kind: Service
      spec:
        selector: {value: "${parent.data.value}"}
        ports: [{name: http, port: 80}, {name: dns, port: 53, protocol: UDP}]
---
# The API server adds defaults, respells quantities, and drops false, zero and empty values.
apiVersion: hubtender.dev/v1alpha1
kind: ChildSync
metadata: {name: workloads}
spec:
  members: {namespace: fleet, selector: {matchLabels: {fleet: all}}}
  parent: {apiVersion: v1, kind: ConfigMap, namespace: fleet, selector: {matchLabels: {role: parent}}}
  parentPatch:
    metadata:
      annotations:
        example.org/workloads: "${child == null ? '' : child.metadata.uid}"
  child:
    member: canary
    template:
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: ${parent.metadata.name}-child
        labels: {tier: web}
      spec:
        paused: false
        minReadySeconds: 0
        selector: {matchLabels: {app: web}}
        template:
          metadata: {labels: {app: web}}
          spec:
            hostNetwork: false
            nodeSelector: {}
            imagePullSecrets: []
            tolerations: [{key: edge, operator: Exists}]
            volumes: [{name: scratch, emptyDir: {}}]
            containers:
              - name: web
                image: example.org/web:${parent.data.value}
                args: [--verbose, --port=80]
                env:
                  - {name: EMPTY, value: ""}
                  - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
                ports: [{containerPort: 80}]
                readinessProbe: {httpGet: {port: 80}}
                resources:
                  requests: {cpu: "0.1", memory: 1024Mi}
                  limits: {cpu: 1}
