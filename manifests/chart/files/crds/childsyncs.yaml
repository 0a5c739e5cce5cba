# Made by `make manifests`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: childsyncs.hubtender.dev
spec:
  group: hubtender.dev
  names:
    categories:
    - hubtender
    kind: ChildSync
    plural: childsyncs
    singular: childsync
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.parent.kind
      name: Parent
      type: string
    - jsonPath: .spec.child.template.kind
      name: Child
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.synced
      name: Synced
      type: integer
    - jsonPath: .status.pending
      name: Pending
      type: integer
    - jsonPath: .status.failing
      name: Failing
      type: integer
    - jsonPath: .status.orphans
      name: Orphans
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
          Keeps one child, in any cluster, for each parent. Deleting a ChildSync releases
          its parents and leaves the children.
        properties:
          spec:
            description: Which objects are parents, and what their children are.
            properties:
              abandonAfter:
                description: >-
                  How long a deleted parent waits for its child's unreachable cluster, such as
                  1h. Left out, it waits for ever.
                nullable: true
                type: string
              child:
                description: >-
                  Where the child goes, and what it is. Expressions see `parent` and
                  `parentCluster`.
                properties:
                  allowedNamespaces:
                    description: Namespaces, besides the parent's, that an expression may put the child in.
                    items:
                      type: string
                    maxItems: 32
                    type: array
                  copyLabels:
                    default: false
                    description: Gives the child its parent's labels. The template's labels win.
                    type: boolean
                  impersonate:
                    description: >-
                      The user that writes the child. Expressions see only `parentCluster`, which is
                      empty for the hub.
                    nullable: true
                    type: string
                  member:
                    description: The name of the Member that holds the child. Left out, the child is on the hub.
                    nullable: true
                    type: string
                  selector:
                    additionalProperties:
                      type: string
                    description: Labels that also find the child, to adopt one that another tool made.
                    type: object
                  template:
                    description: |-
                      The child. Its apiVersion and kind are literal. Its name defaults to the parent's plus a stable hash, and its
                      namespace to the parent's.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  update:
                    default: Always
                    description: >-
                      Always keeps the child as the template says; Never leaves it alone once it
                      exists.
                    enum:
                    - Always
                    - Never
                    type: string
                required:
                - template
                type: object
              decidedBy:
                description: >-
                  Takes the decisions from Rust code of this name, built into a custom binary,
                  and not from expressions.
                nullable: true
                type: string
              members:
                description: >-
                  The only clusters that it may touch, besides the hub. Its author needs the verb
                  `use` on these Members.
                nullable: true
                properties:
                  namespace:
                    description: The namespace of the Members. It cannot change.
                    type: string
                  selector:
                    description: Narrows them by label.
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
                - namespace
                type: object
              orphans:
                default: Report
                description: "What becomes of a child whose parent vanished without us: Report or Delete."
                enum:
                - Report
                - Delete
                type: string
              parent:
                description: The objects that get a child.
                properties:
                  apiVersion:
                    description: The parents' group and version. The group cannot change.
                    type: string
                  kind:
                    description: The parents' kind. It cannot change.
                    type: string
                  location:
                    default: Hub
                    description: "Where the parents are: Hub or Members. It cannot change."
                    enum:
                    - Hub
                    - Members
                    type: string
                  namespace:
                    description: Only parents in this namespace. It cannot change.
                    type: string
                  selector:
                    description: Only parents with these labels. One that stops matching loses its child.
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
                - kind
                type: object
              parentPatch:
                description: |-
                  What flows back: metadata.labels, metadata.annotations and status. Expressions also see `child`, which is null
                  while it is absent.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              sweepAfter:
                description: How long a child must be an orphan before Delete acts. Defaults to 10m.
                nullable: true
                type: string
            required:
            - child
            - parent
            type: object
          status:
            description: How the parents are doing.
            nullable: true
            properties:
              abandoned:
                default: []
                description: Children to deal with when their member returns.
                items:
                  properties:
                    keep:
                      description: The parent was deleted orphan-style, so the child stays.
                      type: boolean
                    member:
                      description: The Member that could not be reached.
                      type: string
                    parentUid:
                      description: The UID of the parent that was released.
                      type: string
                  required:
                  - keep
                  - member
                  - parentUid
                  type: object
                type: array
              conditions:
                default: []
                description: Ready is True while every parent is synced.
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
              failing:
                default: 0
                description: Parents that need someone's attention.
                format: int32
                type: integer
              holdsHubParents:
                default: false
                description: >-
                  True once hubtender has been able to watch and patch the parents on the hub.
                  Until then none gets the finalizer.
                type: boolean
              missingPermissions:
                default: []
                description: The RBAC rules to add, each with its cluster.
                items:
                  type: string
                type: array
              orphans:
                default: 0
                description: Children whose parent vanished without us.
                format: int32
                type: integer
              parentMembers:
                default: []
                description: The Members in which parents carry this ChildSync's finalizer.
                items:
                  type: string
                type: array
              pending:
                default: 0
                description: Parents that wait, as for an unreachable cluster.
                format: int32
                type: integer
              problems:
                default: []
                description: The first few parents and clusters that wait or fail, each with its cause.
                items:
                  type: string
                type: array
              synced:
                default: 0
                description: Parents whose child is as it should be.
                format: int32
                type: integer
            type: object
        required:
        - spec
        title: ChildSync
        type: object
    served: true
    storage: true
    subresources:
      status: {}
