# The parent kind of website.yaml. It has no controller of its own.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: websites.example.org
spec:
  group: example.org
  scope: Namespaced
  names: {kind: Website, plural: websites}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Cluster, type: string, jsonPath: .spec.cluster}
        - {name: Available, type: integer, jsonPath: .status.available}
        - {name: Ready, type: boolean, jsonPath: .status.ready}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [cluster, image]
              properties:
                cluster: {type: string}
                image: {type: string}
                replicas: {type: integer, default: 1}
            status:
              type: object
              properties:
                available: {type: integer}
                ready: {type: boolean}
