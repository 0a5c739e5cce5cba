{{- if .Values.podDisruptionBudget.enabled -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "hubtender.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  {{- /* A broken installation must not hold up the drain of a node. */}}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "hubtender.selector" . | nindent 6 }}
{{- end }}
