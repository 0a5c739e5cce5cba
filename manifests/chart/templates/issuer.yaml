{{- /*
A CA of our own, since a self-signed leaf would change the caBundle at each renewal, before the pods have the new pair.
The CA keeps its key when it is renewed, so leaves from before and after stay valid.
*/}}
{{- if and (eq .Values.certificates.mode "cert-manager") (not .Values.certificates.issuerRef) -}}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ .Release.Name }}-bootstrap
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "hubtender.labels" . | nindent 4 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ .Release.Name }}-ca
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "hubtender.labels" . | nindent 4 }}
spec:
  isCA: true
  commonName: {{ .Release.Name }} CA
  secretName: {{ .Release.Name }}-ca
  duration: 87600h0m0s
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ .Release.Name }}-bootstrap}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "hubtender.metadata" . | nindent 2 }}
spec:
  ca:
    secretName: {{ .Release.Name }}-ca
{{- end }}
