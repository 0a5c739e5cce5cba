{{- define "hubtender.viewerRole" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .root.Release.Name }}:{{ .name }}
  labels:
    {{- include "hubtender.labels" .root | nindent 4 }}
    {{- range .aggregateTo }}
    rbac.authorization.k8s.io/aggregate-to-{{ . }}: "true"
    {{- end }}
rules:
  - apiGroups: [hubtender.dev]
    resources: [deliveries, members]
    verbs: [get, list, watch]
  {{- /* `status` and `why` also show what Cluster API delivers to the same members. */}}
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters]
    verbs: [get, list, watch]
  - apiGroups: [addons.cluster.x-k8s.io]
    resources: [clusterresourcesets, clusterresourcesetbindings]
    verbs: [get, list, watch]
  {{- /* `ui` shows Events, and tells from the Lease whether statuses are still being written. */}}
  - apiGroups: [""]
    resources: [events]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ .root.Release.Name | quote }}]
    verbs: [get, list, watch]
{{- end }}

{{- /* `helm upgrade --reuse-values` from a chart without these values leaves them out. */}}
{{- $roles := .Values.rbac.deliveryRoles | default dict }}
{{- if $roles.enabled }}
{{- include "hubtender.viewerRole" (dict "root" . "name" "delivery-viewer" "aggregateTo" $roles.aggregateViewerTo) }}
{{- include "hubtender.viewerRole" (dict "root" . "name" "delivery-editor" "aggregateTo" $roles.aggregateEditorTo) }}
  - apiGroups: [hubtender.dev]
    resources: [deliveries]
    verbs: [create, update, patch, delete, deletecollection]
  {{- /* `rollout status` reads the sources to learn which revision to wait for. */}}
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
{{- end }}
