{{- /* Shipped without entries. The process writes them all, so their rules have one source and no tool sees a diff. */}}
{{- $name := .Release.Name }}
{{- range list (list "Mutating" $name) (list "Mutating" (printf "%s-kinds" $name)) (list "Validating" $name) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ first . }}WebhookConfiguration
metadata:
  name: {{ last . }}
  labels:
    {{- include "hubtender.labels" $ | nindent 4 }}
  {{- if eq $.Values.certificates.mode "cert-manager" }}
  annotations:
    cert-manager.io/inject-ca-from: {{ $.Release.Namespace }}/{{ $name }}
  {{- end }}
{{- end }}
