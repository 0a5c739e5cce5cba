# A stand-in for tests and the demo: the fields that hubtender uses, with the limits that could refuse its writes.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterresourcesetbindings.addons.cluster.x-k8s.io
spec:
  group: addons.cluster.x-k8s.io
  scope: Namespaced
  names: {kind: ClusterResourceSetBinding, plural: clusterresourcesetbindings, categories: [cluster-api]}
  versions:
    - name: v1beta2
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [clusterName]
              properties:
                clusterName: {type: string, minLength: 1, maxLength: 63}
                bindings:
                  type: array
                  maxItems: 100
                  items:
                    type: object
                    required: [clusterResourceSetName]
                    properties:
                      clusterResourceSetName: {type: string, minLength: 1}
                      resources:
                        type: array
                        maxItems: 100
                        items:
                          type: object
                          required: [kind, name, applied]
                          properties:
                            kind: {type: string, enum: [ConfigMap, Secret]}
                            name: {type: string, minLength: 1}
                            applied: {type: boolean}
                            hash: {type: string, minLength: 1}
                            lastAppliedTime: {type: string, format: date-time}
