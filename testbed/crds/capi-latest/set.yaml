# A stand-in for tests and the demo: the fields that hubtender uses, with the limits that could refuse its writes.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterresourcesets.addons.cluster.x-k8s.io
spec:
  group: addons.cluster.x-k8s.io
  scope: Namespaced
  names: {kind: ClusterResourceSet, plural: clusterresourcesets, categories: [cluster-api]}
  versions:
    - name: v1beta2
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [clusterSelector, resources]
              properties:
                clusterSelector: {type: object, x-kubernetes-preserve-unknown-fields: true}
                strategy: {type: string, enum: [ApplyOnce, Reconcile]}
                resources:
                  type: array
                  minItems: 1
                  maxItems: 100
                  items:
                    type: object
                    required: [kind, name]
                    properties:
                      kind: {type: string, enum: [ConfigMap, Secret]}
                      name: {type: string, minLength: 1}
            status:
              type: object
              minProperties: 1
              properties:
                observedGeneration: {type: integer, minimum: 1}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string, minLength: 1}
                      message: {type: string, maxLength: 32768}
                      observedGeneration: {type: integer}
                      lastTransitionTime: {type: string, format: date-time}
                deprecated:
                  type: object
                  properties:
                    v1beta1:
                      type: object
                      properties:
                        conditions:
                          type: array
                          items:
                            type: object
                            required: [type, status, lastTransitionTime]
                            properties:
                              type: {type: string}
                              status: {type: string}
                              severity: {type: string}
                              reason: {type: string, minLength: 1}
                              message: {type: string, minLength: 1, maxLength: 10240}
                              lastTransitionTime: {type: string, format: date-time}
