---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: pluginoverrides.usher.internal
spec:
  group: usher.internal
  names:
    kind: PluginOverride
    listKind: PluginOverrideList
    plural: pluginoverrides
    singular: pluginoverride
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .spec.plugins
      name: Plugins
      type: string
    - jsonPath: .spec.expires
      name: Expires
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: State
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.reason
      name: Reason
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          PluginOverride gives plugins another mode for some requests. It is an exception, a break-glass or a canary.
          Where several apply, the newest wins. Creating one is as powerful as creating a plugin.

          It keeps unknown fields, so that usher can refuse them. If the apiserver dropped a "namespaces" that is misspelt
          or stands beside the spec, the override would apply everywhere.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: |-
              OverrideSpec names plugins and requests. A request must match each of namespaces, users and groups that is given.
              In all four lists, * stands for any text.
            properties:
              expires:
                description: Expires is when the override ends. It is required, unless
                  the mode is Enforce.
                format: date-time
                type: string
              groups:
                description: Groups match if the user is in any of them.
                items:
                  type: string
                maxItems: 100
                minItems: 1
                nullable: true
                type: array
              mode:
                description: Mode replaces the plugins' own. In YAML, "Off" needs
                  its quotes.
                enum:
                - Enforce
                - Warn
                - Shadow
                - "Off"
                type: string
              namespaces:
                description: Namespaces are those of the requests. A request for a
                  cluster-scoped object matches none.
                items:
                  type: string
                maxItems: 100
                minItems: 1
                nullable: true
                type: array
              plugins:
                description: Plugins are names of mutators and validators, adopted
                  ones included.
                items:
                  type: string
                maxItems: 100
                minItems: 1
                type: array
              reason:
                description: Reason is for other operators. The users who are let
                  through do not see it.
                maxLength: 1000
                type: string
              users:
                description: Users are those who make the requests. A controller,
                  and not a person, creates a workload's Pods.
                items:
                  type: string
                maxItems: 100
                minItems: 1
                nullable: true
                type: array
            required:
            - mode
            - plugins
            type: object
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - fieldPath: .expires
              message: is required, unless the mode is Enforce
              reason: FieldValueRequired
              rule: self.mode == 'Enforce' || has(self.expires)
            - fieldPath: .namespaces
              message: may not be removed, which would widen the override; create
                another one
              rule: '!has(oldSelf.namespaces) || has(self.namespaces)'
            - fieldPath: .users
              message: may not be removed, which would widen the override; create
                another one
              rule: '!has(oldSelf.users) || has(self.users)'
            - fieldPath: .groups
              message: may not be removed, which would widen the override; create
                another one
              rule: '!has(oldSelf.groups) || has(self.groups)'
          status:
            description: OverrideStatus is what usher has observed of an override.
            properties:
              conditions:
                description: 'Conditions has Ready: the override is in force, for
                  one plugin at least.'
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        type: object
        x-kubernetes-preserve-unknown-fields: true
    served: true
    storage: true
    subresources:
      status: {}
