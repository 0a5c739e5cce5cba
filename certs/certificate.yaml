# Made by `make manifests`. Do not edit.
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: hubtender
  namespace: "hubtender-system"
  labels:
    app.kubernetes.io/name: hubtender
    app.kubernetes.io/instance: hubtender
spec:
  secretName: hubtender-serving-cert
  dnsNames:
    - hubtender.hubtender-system.svc
  duration: 2160h0m0s
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, size: 256, encoding: PKCS8, rotationPolicy: Always}
  issuerRef:
    kind: Issuer
    name: hubtender
