# The two places where the namespace is part of a string, and so out of reach of kustomize's `namespace`.
apiVersion: builtin
kind: ReplacementTransformer
metadata:
  name: hubtender-follow-namespace
replacements:
  - source: {kind: Service, name: hubtender, fieldPath: metadata.namespace}
    targets:
      - select: {kind: Certificate, name: hubtender}
        fieldPaths: [spec.dnsNames.0]
        options: {delimiter: ".", index: 1}
      - select: {group: admissionregistration.k8s.io, labelSelector: app.kubernetes.io/instance=hubtender}
        fieldPaths: ["metadata.annotations.[cert-manager.io/inject-ca-from]"]
        options: {delimiter: /, index: 0}
