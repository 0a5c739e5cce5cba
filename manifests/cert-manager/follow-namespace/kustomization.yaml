# List this folder under `transformers` in an overlay that sets `namespace`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - replacements.yaml
