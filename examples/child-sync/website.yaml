# Runs each Website as a Deployment in the Member that it names, and shows that Deployment's readiness on the Website.
# Apply website-crd.yaml first.
apiVersion: hubtender.dev/v1alpha1
kind: ChildSync
metadata:
  name: websites
spec:
  members: {namespace: default}
  parent: {apiVersion: example.org/v1, kind: Website}
  child:
    member: ${parent.spec.cluster}
    template:
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: ${parent.metadata.name}
      spec:
        replicas: ${parent.spec.replicas}
        selector:
          matchLabels:
            website: ${parent.metadata.name}
        template:
          metadata:
            labels:
              website: ${parent.metadata.name}
          spec:
            containers:
              - name: web
                image: ${parent.spec.image}
                resources:
                  requests: {cpu: "0.1"}
  parentPatch:
    status:
      available: "${child == null ? 0 : child.?status.?readyReplicas.orValue(0)}"
      ready: ${child != null && child.?status.?readyReplicas.orValue(0) >= parent.spec.replicas}
  abandonAfter: 1h
---
apiVersion: example.org/v1
kind: Website
metadata:
  name: shop
  namespace: default
spec:
  cluster: edge-2
  image: registry.example.org/shop:1.4
  replicas: 2
