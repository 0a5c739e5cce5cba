# A stand-in for tests and the demo: the fields that hubtender uses, with the limits that could refuse its writes.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nestedcontrolplanes.controlplane.cluster.x-k8s.io
spec:
  group: controlplane.cluster.x-k8s.io
  scope: Namespaced
  names: {kind: NestedControlPlane, plural: nestedcontrolplanes}
  versions:
    - name: v1alpha4
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status:
              type: object
              required: [ready]
              properties:
                ready: {type: boolean}
                initialized: {type: boolean}
                failureMessage: {type: string}
