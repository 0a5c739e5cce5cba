# A stand-in for tests and the demo: the fields that hubtender uses, with the limits that could refuse its writes.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: endpointsliceimports.networking.fleet.azure.com
spec:
  group: networking.fleet.azure.com
  scope: Namespaced
  names: {kind: EndpointSliceImport, plural: endpointsliceimports}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
