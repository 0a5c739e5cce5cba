# Made by `make manifests`. Do not edit.
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: hubtender-ca
  namespace: "hubtender-system"
  labels:
    app.kubernetes.io/name: hubtender
    app.kubernetes.io/instance: hubtender
spec:
  isCA: true
  commonName: hubtender CA
  secretName: hubtender-ca
  duration: 87600h0m0s
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: hubtender-bootstrap}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: hubtender-bootstrap
  namespace: "hubtender-system"
  labels:
    app.kubernetes.io/name: hubtender
    app.kubernetes.io/instance: hubtender
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: hubtender
  namespace: "hubtender-system"
  labels:
    app.kubernetes.io/name: hubtender
    app.kubernetes.io/instance: hubtender
spec:
  ca:
    secretName: hubtender-ca
