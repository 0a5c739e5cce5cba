{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "hubtender.metadata" . | nindent 2 }}
spec:
  {{- /* The uninstall Job too, so that it reaches the hub from a namespace that denies by default. */}}
  podSelector:
    matchLabels:
      {{- include "hubtender.labels" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    {{- range $port, $peers := dict "webhook" $policy.webhookFrom "http" $policy.httpFrom }}
    - ports:
        - {protocol: TCP, port: {{ get $.Values.ports $port }}}
      {{- with $peers }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
  egress:
    {{- $policy.egress | default (list dict) | toYaml | nindent 4 }}
{{- end }}
