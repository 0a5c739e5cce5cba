{{- if eq .Values.certificates.mode "cert-manager" -}}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "hubtender.metadata" . | nindent 2 }}
spec:
  secretName: {{ .Release.Name }}-serving-cert
  dnsNames:
    - {{ .Release.Name }}.{{ .Release.Namespace }}.svc
  duration: 2160h0m0s
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, size: 256, encoding: PKCS8, rotationPolicy: Always}
  issuerRef:
    {{- .Values.certificates.issuerRef | default (dict "kind" "Issuer" "name" .Release.Name) | toYaml | nindent 4 }}
{{- end }}
