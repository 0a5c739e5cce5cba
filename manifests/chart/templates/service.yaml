apiVersion: v1
kind: Service
metadata:
  {{- include "hubtender.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "hubtender.selector" . | nindent 4 }}
  ports:
    - name: webhook
      port: {{ .Values.ports.service }}
      targetPort: webhook
    - name: http
      port: {{ .Values.ports.http }}
      targetPort: http
