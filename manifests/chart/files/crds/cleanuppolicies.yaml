# Made by `make manifests`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cleanuppolicies.hubtender.dev
spec:
  group: hubtender.dev
  names:
    categories:
    - hubtender
    kind: CleanupPolicy
    plural: cleanuppolicies
    singular: cleanuppolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.owner.kind
      name: Owner
      type: string
    - jsonPath: .spec.after
      name: After
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: State
      type: string
    - jsonPath: .status.pendingCount
      name: Pending
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Removes finalizers from what a departed owner left stuck. One named fleet
          replaces the built-in Fleet rule.
        properties:
          spec:
            description: Whose departure to wait for, and which finalizers to remove then.
            properties:
              after:
                default: 15m
                description: How long an owner must have been deleting, counted from its deletionTimestamp.
                type: string
              dryRun:
                default: false
                description: While true, status and Events say what would be removed, and nothing is.
                type: boolean
              namespace:
                description: >-
                  Where the targets are. Expressions see `owner`. Defaults to the owner's own
                  namespace.
                nullable: true
                type: string
              namespaceLabel:
                description: |-
                  The key of a label whose value, on a namespace, is its owner's name. It identifies a terminating namespace
                  whose owner is already gone.
                nullable: true
                type: string
              owner:
                description: >-
                  The kind whose deletion starts the wait. The policy's author must be able to
                  list it.
                properties:
                  apiVersion:
                    description: The group and version that expressions see the owner in.
                    type: string
                  kind:
                    description: The owner's kind.
                    type: string
                required:
                - apiVersion
                - kind
                type: object
              targets:
                description: What to release. The policy's author must be able to patch these kinds.
                items:
                  description: Objects of one kind, and the finalizers to remove from them.
                  properties:
                    apiVersion:
                      description: >-
                        The group and a served version. A custom resource is patched through the
                        version that the hub stores.
                      type: string
                    finalizers:
                      description: >-
                        The finalizers to remove. "*" is every one but `orphan`, which keeps dependents
                        alive and must be named.
                      items:
                        type: string
                      maxItems: 32
                      minItems: 1
                      type: array
                    includeLive:
                      default: false
                      description: Also release objects that are not themselves terminating.
                      type: boolean
                    kind:
                      description: The targets' kind.
                      type: string
                    ownedBy:
                      default: false
                      description: Only objects with an owner reference to the owner's UID.
                      type: boolean
                    selector:
                      description: Only objects with these labels. Values may hold expressions, which see `owner`.
                      nullable: true
                      properties:
                        matchExpressions:
                          description: Further requirements, each on one label.
                          items:
                            description: A requirement on one label.
                            properties:
                              key:
                                description: The key of the label.
                                type: string
                              operator:
                                description: >-
                                  One of In, NotIn, Exists and DoesNotExist. NotIn also holds when the label is
                                  absent.
                                type: string
                              values:
                                description: At least one value for In and NotIn; none for Exists and DoesNotExist.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that an object must have, each with exactly this value.
                          type: object
                      type: object
                  required:
                  - apiVersion
                  - finalizers
                  - kind
                  type: object
                maxItems: 16
                minItems: 1
                type: array
            required:
            - owner
            - targets
            type: object
          status:
            description: Who is leaving, and what stands in the way.
            nullable: true
            properties:
              conditions:
                default: []
                description: Ready is True while the policy is in force and nothing blocks it.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      nullable: true
                      type: string
                    message:
                      description: The cause, for people.
                      nullable: true
                      type: string
                    observedGeneration:
                      description: The `metadata.generation` that the condition describes.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      description: The cause, as one word from a fixed list.
                      nullable: true
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: What the condition is about.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              missingPermissions:
                default: []
                description: The rights that hubtender lacks for this policy.
                items:
                  type: string
                type: array
              pending:
                default: []
                description: The 100 of them with the earliest deadlines.
                items:
                  description: An owner that is deleting, or is gone and has left a terminating namespace.
                  properties:
                    deadline:
                      description: When finalizers start to be removed.
                      type: string
                    message:
                      description: What blocks it, what was left alone, or what a dry run would remove.
                      type: string
                    name:
                      description: The owner's name.
                      type: string
                    namespace:
                      description: The owner's namespace, if it has one.
                      type: string
                    state:
                      description: Waiting, Releasing, Released, DryRun or Blocked.
                      enum:
                      - Waiting
                      - Releasing
                      - Released
                      - DryRun
                      - Blocked
                      type: string
                  required:
                  - deadline
                  - name
                  - state
                  type: object
                type: array
              pendingCount:
                default: 0
                description: How many owners are leaving.
                format: int64
                type: integer
            type: object
        required:
        - spec
        title: CleanupPolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
