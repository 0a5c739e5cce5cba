{{- /*
Templates rather than crds/, so that an upgrade updates them. Deleting a CRD deletes users' objects, so each tool is told
to keep them, and they lack the instance label by which plain YAML is removed.
*/}}
{{- if .Values.crds.install }}
{{- $keep := dict
  "helm.sh/resource-policy" "keep"
  "argocd.argoproj.io/sync-options" "Delete=false,Prune=false"
  "kustomize.toolkit.fluxcd.io/prune" "disabled" }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
---
{{ merge ($.Files.Get $path | fromYaml) (dict "metadata" (dict "annotations" $keep)) | toYaml }}
{{- end }}
{{- end }}
