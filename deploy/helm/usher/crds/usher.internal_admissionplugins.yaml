---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: admissionplugins.usher.internal
spec:
  group: usher.internal
  names:
    kind: AdmissionPlugin
    listKind: AdmissionPluginList
    plural: admissionplugins
    shortNames:
    - plugin
    - plugins
    singular: admissionplugin
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.type
      name: Type
      type: string
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .spec.failurePolicy
      name: Policy
      type: string
    - jsonPath: .spec.order
      name: Order
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Healthy")].status
      name: Healthy
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[0].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: AdmissionPlugin puts one ordinary webhook behind usher.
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
              Spec says where a plugin is and which requests it sees. Fields that native
              webhooks have keep their native names, meaning and defaults.
            properties:
              admissionReviewVersions:
                description: AdmissionReviewVersions are the review versions that
                  the plugin speaks, best first.
                items:
                  maxLength: 63
                  type: string
                maxItems: 16
                type: array
                x-kubernetes-validations:
                - message: must include v1 or v1beta1
                  rule: self.exists(v, v in ['v1', 'v1beta1'])
              clientConfig:
                description: ClientConfig is the plugin's address and the CA that
                  vouches for it.
                properties:
                  caBundle:
                    description: |-
                      caBundle is a PEM encoded CA bundle which will be used to validate the webhook's server certificate.
                      If unspecified, system trust roots on the apiserver are used.
                    format: byte
                    type: string
                  service:
                    description: |-
                      service is a reference to the service for this webhook. Either
                      `service` or `url` must be specified.

                      If the webhook is running within the cluster, then you should use `service`.
                    properties:
                      name:
                        description: |-
                          name is the name of the service.
                          Required
                        type: string
                      namespace:
                        description: |-
                          namespace is the namespace of the service.
                          Required
                        type: string
                      path:
                        description: |-
                          path is an optional URL path which will be sent in any request to
                          this service.
                        type: string
                      port:
                        description: |-
                          port is the port on the service that hosts the webhook.
                          Default to 443 for backward compatibility.
                          `port` should be a valid port number (1-65535, inclusive).
                        format: int32
                        type: integer
                    required:
                    - name
                    - namespace
                    type: object
                  url:
                    description: |-
                      url gives the location of the webhook, in standard URL form
                      (`scheme://host:port/path`). Exactly one of `url` or `service`
                      must be specified.

                      The `host` should not refer to a service running in the cluster; use
                      the `service` field instead. The host might be resolved via external
                      DNS in some apiservers (e.g., `kube-apiserver` cannot resolve
                      in-cluster DNS as that would be a layering violation). `host` may
                      also be an IP address.

                      Please note that using `localhost` or `127.0.0.1` as a `host` is
                      risky unless you take great care to run this webhook on all hosts
                      which run an apiserver which might need to make calls to this
                      webhook. Such installs are likely to be non-portable, i.e., not easy
                      to turn up in a new cluster.

                      The scheme must be "https"; the URL must begin with "https://".

                      A path is optional, and if present may be any string permissible in
                      a URL. You may use the path to pass an arbitrary string to the
                      webhook, for example, a cluster identifier.

                      Attempting to use a user or basic auth e.g. "user:password@" is not
                      allowed. Fragments ("#...") and query parameters ("?...") are not
                      allowed, either.
                    type: string
                type: object
                x-kubernetes-validations:
                - message: give exactly one of url and service
                  rule: has(self.url) != has(self.service)
                - message: url must start with https://
                  rule: '!has(self.url) || self.url.startsWith(''https://'')'
                - message: service.port must be from 1 to 65535
                  rule: '!has(self.service) || !has(self.service.port) || self.service.port
                    >= 1 && self.service.port <= 65535'
              conversionReviewVersions:
                description: ConversionReviewVersions is AdmissionReviewVersions for
                  a Conversion plugin.
                items:
                  maxLength: 63
                  type: string
                maxItems: 16
                type: array
                x-kubernetes-validations:
                - message: must include v1 or v1beta1
                  rule: self.exists(v, v in ['v1', 'v1beta1'])
              failurePolicy:
                default: Fail
                description: FailurePolicy says whether a failed call refuses the
                  request.
                enum:
                - Fail
                - Ignore
                type: string
              isolate:
                description: Isolate gives the plugin an entry of its own, and it
                  is never called early.
                type: boolean
              kinds:
                description: |-
                  Kinds routes the resources of these kinds, without their subresources.
                  For a Conversion plugin they are the versions that it converts from.
                items:
                  description: GroupVersionKind names a kind in one version, or in
                    all.
                  properties:
                    group:
                      description: Group is the API group; the core group is the empty
                        string.
                      pattern: ^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$
                      type: string
                    kind:
                      description: Kind is spelt as in a manifest, such as Deployment.
                      pattern: ^[A-Z][-A-Za-z0-9]*$
                      type: string
                    version:
                      description: Version is the API version, or * for every version.
                      pattern: ^(\*|[a-z]([-a-z0-9]*[a-z0-9])?)$
                      type: string
                  required:
                  - kind
                  - version
                  type: object
                type: array
              matchConditions:
                description: MatchConditions narrow the plugin to requests for which
                  every CEL expression is true.
                items:
                  description: MatchCondition represents a condition which must by
                    fulfilled for a request to be sent to a webhook.
                  properties:
                    expression:
                      description: |-
                        expression represents the expression which will be evaluated by CEL. Must evaluate to bool.
                        CEL expressions have access to the contents of the AdmissionRequest and Authorizer, organized into CEL variables:

                        'object' - The object from the incoming request. The value is null for DELETE requests.
                        'oldObject' - The existing object. The value is null for CREATE requests.
                        'request' - Attributes of the admission request(/pkg/apis/admission/types.go#AdmissionRequest).
                        'authorizer' - A CEL Authorizer. May be used to perform authorization checks for the principal (user or service account) of the request.
                          See https://pkg.go.dev/k8s.io/apiserver/pkg/cel/library#Authz
                        'authorizer.requestResource' - A CEL ResourceCheck constructed from the 'authorizer' and configured with the
                          request resource.
                        Documentation on CEL: https://kubernetes.io/docs/reference/using-api/cel/

                        Required.
                      type: string
                    name:
                      description: |-
                        name is an identifier for this match condition, used for strategic merging of MatchConditions,
                        as well as providing an identifier for logging purposes. A good name should be descriptive of
                        the associated expression.
                        Name must be a qualified name consisting of alphanumeric characters, '-', '_' or '.', and
                        must start and end with an alphanumeric character (e.g. 'MyName',  or 'my.name',  or
                        '123-abc', regex used for validation is '([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]') with an
                        optional DNS subdomain prefix and '/' (e.g. 'example.com/MyName')

                        Required.
                      type: string
                  required:
                  - expression
                  - name
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              matchPolicy:
                description: |-
                  MatchPolicy says whether a request for another version of a routed
                  resource is converted for the plugin. The default is Equivalent.
                enum:
                - Equivalent
                - Exact
                type: string
              mode:
                default: Enforce
                description: Mode says whether the plugin's answers count.
                enum:
                - Enforce
                - Warn
                - Shadow
                type: string
              namespaceSelector:
                description: NamespaceSelector narrows the plugin to namespaces with
                  these labels.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          pattern: ^([a-z0-9]([-.a-z0-9]*[a-z0-9])?/)?[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?$
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            pattern: ^([A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?)?$
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      pattern: ^([A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?)?$
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    maxProperties: 10000
                    type: object
                    x-kubernetes-validations:
                    - message: each key must be a label key, such as team or example.com/team
                      rule: self.all(key, key.matches('^([a-z0-9]([-.a-z0-9]*[a-z0-9])?/)?[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?$'))
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - message: In and NotIn need values, and Exists and DoesNotExist take
                    none
                  rule: '!has(self.matchExpressions) || self.matchExpressions.all(e,
                    (e.operator == ''In'' || e.operator == ''NotIn'') == (has(e.values)
                    && size(e.values) > 0))'
              objectSelector:
                description: ObjectSelector narrows the plugin to objects that have,
                  or had, these labels.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          pattern: ^([a-z0-9]([-.a-z0-9]*[a-z0-9])?/)?[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?$
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            pattern: ^([A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?)?$
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      pattern: ^([A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?)?$
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    maxProperties: 10000
                    type: object
                    x-kubernetes-validations:
                    - message: each key must be a label key, such as team or example.com/team
                      rule: self.all(key, key.matches('^([a-z0-9]([-.a-z0-9]*[a-z0-9])?/)?[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?$'))
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - message: In and NotIn need values, and Exists and DoesNotExist take
                    none
                  rule: '!has(self.matchExpressions) || self.matchExpressions.all(e,
                    (e.operator == ''In'' || e.operator == ''NotIn'') == (has(e.values)
                    && size(e.values) > 0))'
              operations:
                description: Operations are those routed for Kinds. The default is
                  CREATE and UPDATE.
                items:
                  description: OperationType specifies an operation for a request.
                  enum:
                  - CREATE
                  - UPDATE
                  - DELETE
                  - CONNECT
                  - '*'
                  type: string
                type: array
              order:
                default: 0
                description: 'Order places the plugin among the others: lower first,
                  then by name.'
                format: int32
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              reads:
                description: |-
                  Reads are the JSON pointers, with * for one segment, to all that a
                  mutator looks at in the object. Absent means the whole object.
                items:
                  pattern: ^(/([^/~]|~[01])*)*$
                  type: string
                type: array
              reinvocationPolicy:
                description: |-
                  ReinvocationPolicy says whether a mutator is called again after later
                  ones changed the object. The default is Never.
                enum:
                - Never
                - IfNeeded
                type: string
              rules:
                description: Rules are native rules, for subresources and wildcards.
                items:
                  description: Rule is a native rule. It is spelt out here so that
                    the CRD can check it.
                  properties:
                    apiGroups:
                      description: APIGroups are the groups routed, or * for all.
                      items:
                        type: string
                      minItems: 1
                      type: array
                    apiVersions:
                      description: APIVersions are the versions routed, or * for all.
                      items:
                        minLength: 1
                        type: string
                      minItems: 1
                      type: array
                    operations:
                      description: Operations are those routed, or * for all.
                      items:
                        description: OperationType specifies an operation for a request.
                        enum:
                        - CREATE
                        - UPDATE
                        - DELETE
                        - CONNECT
                        - '*'
                        type: string
                      minItems: 1
                      type: array
                    resources:
                      description: 'Resources are those routed: pods, pods/log, *
                        (no subresource), */* (everything).'
                      items:
                        minLength: 1
                        type: string
                      minItems: 1
                      type: array
                    scope:
                      description: Scope narrows the rule to cluster-scoped or namespaced
                        resources. The default is *.
                      enum:
                      - Cluster
                      - Namespaced
                      - '*'
                      type: string
                  required:
                  - apiGroups
                  - apiVersions
                  - operations
                  - resources
                  type: object
                type: array
              sideEffects:
                description: |-
                  SideEffects is None if a call changes nothing outside the object, which
                  lets usher call a mutator early. The default is NoneOnDryRun.
                enum:
                - None
                - NoneOnDryRun
                type: string
              timeoutSeconds:
                description: |-
                  TimeoutSeconds limits one call. The default is 10, or 30 for a Conversion
                  plugin; 30 counts as 29, which leaves usher a second to answer.
                format: int32
                maximum: 30
                minimum: 1
                type: integer
              toVersions:
                description: ToVersions are the versions that a Conversion plugin
                  converts to. The default is all.
                items:
                  type: string
                type: array
              type:
                description: Type is the kind of review that the plugin answers. It
                  cannot be changed.
                enum:
                - Mutating
                - Validating
                - Conversion
                type: string
                x-kubernetes-validations:
                - message: is immutable; add a plugin with another name, and then
                    remove this one
                  rule: self == oldSelf
              writes:
                description: |-
                  Writes are the JSON pointers, with * for one segment, to all that a
                  mutator may change. A change elsewhere is a failed call. Absent means anywhere.
                items:
                  pattern: ^(/([^/~]|~[01])*)*$
                  type: string
                type: array
            required:
            - clientConfig
            - type
            type: object
            x-kubernetes-validations:
            - message: give kinds, rules or both
              rule: has(self.kinds) && size(self.kinds) > 0 || has(self.rules) &&
                size(self.rules) > 0
            - message: operations applies to kinds; a rule has operations of its own
              rule: '!has(self.operations) || has(self.kinds)'
            - message: a Conversion plugin needs conversionReviewVersions, any other
                admissionReviewVersions
              rule: 'self.type == ''Conversion'' ? has(self.conversionReviewVersions)
                && !has(self.admissionReviewVersions) : has(self.admissionReviewVersions)
                && !has(self.conversionReviewVersions)'
            - message: toVersions is for Conversion plugins
              rule: self.type == 'Conversion' || !has(self.toVersions)
            - message: reads, writes and reinvocationPolicy are for Mutating plugins
              rule: self.type == 'Mutating' || !has(self.reads) && !has(self.writes)
                && (!has(self.reinvocationPolicy) || self.reinvocationPolicy == 'Never')
            - message: a Conversion plugin is routed by kinds and toVersions alone,
                and can neither be ignored nor tried out
              rule: self.type != 'Conversion' || (!has(self.rules) || size(self.rules)
                == 0) && !has(self.operations) && !has(self.namespaceSelector) &&
                !has(self.objectSelector) && !has(self.matchConditions) && !has(self.matchPolicy)
                && self.mode == 'Enforce' && self.failurePolicy == 'Fail'
          status:
            description: Status is what usher has observed of a plugin.
            properties:
              conditions:
                description: |-
                  Conditions are Ready (the apiserver's entries route to the plugin) and
                  Healthy (its calls succeed). One that is not true comes first.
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
    served: true
    storage: true
    subresources:
      status: {}
