# Generated from deploy/helm/usher by deploy/manifests/generate. Do not edit.
# Run "usher eject --uninstall" before deleting this; docs/install.md says why.
apiVersion: v1
kind: Namespace
metadata:
  name: usher-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# Source: usher/templates/networkpolicy.yaml
# Egress stays open: plugins, the apiserver and a collector can be anywhere.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: usher
  namespace: usher-system
  labels:
    app.kubernetes.io/name: usher
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: usher
      app.kubernetes.io/component: gateway
  policyTypes: [Ingress]
  ingress:
  - ports:
    - port: webhook
  - ports:
    - port: admin
    from:
    - namespaceSelector: {}
  - ports:
    - port: metrics
    from:
    - namespaceSelector: {}
  # The replicas ask each other for their decisions.
  - ports:
    - port: admin
    from:
    - podSelector:
        matchLabels:
          app.kubernetes.io/name: usher
          app.kubernetes.io/component: gateway

---
# Source: usher/templates/watchdog.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: usher-watchdog
  namespace: usher-system
  labels:
    app.kubernetes.io/name: usher
    app.kubernetes.io/component: watchdog
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: usher
      app.kubernetes.io/component: watchdog
  policyTypes: [Ingress]
  ingress:
  - ports:
    - port: metrics
    from:
    - namespaceSelector: {}

---
# Source: usher/templates/resourcequota.yaml
# Some clusters, GKE's among them, admit a Pod of a system class only in a namespace with a quota for it.
# This one grants the class and sets no limit, so it is never full, and no Pod waits for its usage to be counted.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: usher-critical-pods
  namespace: usher-system
  labels:
    app.kubernetes.io/name: usher
spec:
  scopeSelector:
    matchExpressions:
    - {scopeName: PriorityClass, operator: In, values: [system-cluster-critical]}

---
# Source: usher/templates/disruptionbudget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: usher
  namespace: usher-system
  labels:
    app.kubernetes.io/name: usher
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: usher
      app.kubernetes.io/component: gateway

---
# Source: usher/templates/rbac-watchdog.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: usher-watchdog
  namespace: usher-system
  labels:
    app.kubernetes.io/name: usher
    app.kubernetes.io/component: watchdog
---
# Source: usher/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: usher
  namespace: usher-system
  labels:
    app.kubernetes.io/name: usher
---
# Source: usher/templates/rbac-users.yaml
# For those who may use the console; it is bound to nobody. No role of this chart may create
# a plugin or an Adoption, which is as powerful as writing a webhook configuration.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-console
  labels:
    app.kubernetes.io/name: usher
rules:
- apiGroups: [usher.internal]
  resources: [admissionplugins, adoptions, pluginoverrides]
  verbs: [list]
- apiGroups: [usher.internal]
  resources: [admissionplugins/decisions]
  verbs: [get]
- apiGroups: [usher.internal]
  resources: [admissionplugins/explain]
  verbs: [create]
---
# Source: usher/templates/rbac-users.yaml
# For those who may run usher scan; it is bound to nobody. A RoleBinding gives it for one namespace.
# It gives no right to read: a scan lists objects with its user's other rights.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-scan
  labels:
    app.kubernetes.io/name: usher
rules:
- apiGroups: [usher.internal]
  resources: [admissionplugins/scan]
  verbs: [create]

---
# Source: usher/templates/rbac-watchdog.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-watchdog
  labels:
    app.kubernetes.io/name: usher
    app.kubernetes.io/component: watchdog
rules:
- apiGroups: [usher.internal]
  resources: [admissionplugins]
  verbs: [list, watch]
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  verbs: [list, watch]
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [usher, usher-02, usher-03, usher-04, usher-05, usher-06, usher-07, usher-08, usher-09, usher-10, usher-11, usher-12, usher-13, usher-14, usher-15, usher-16, usher-17, usher-18, usher-19, usher-20, usher-21, usher-22, usher-23, usher-24, usher-25, usher-26, usher-27, usher-28, usher-29, usher-30, usher-31, usher-32]
  verbs: [get, create, patch, update]
# It restores the probe's entry if that is gone, and deletes it when usher's namespace is being deleted.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [0-usher-probe]
  verbs: [create, patch, delete]
# It unparks adopted configurations and deletes their twins, which can have any name.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  verbs: [get, patch, delete]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, list]
# An eject points the CRDs that convert through usher at their converters.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [patch]
---
# Source: usher/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher
  labels:
    app.kubernetes.io/name: usher
rules:
- apiGroups: [usher.internal]
  resources: [admissionplugins, adoptions, pluginoverrides]
  verbs: [get, list, watch]
- apiGroups: [usher.internal]
  resources: [admissionplugins/status, adoptions/status, pluginoverrides/status]
  verbs: [update]
# To ask the other replicas for their decisions.
- apiGroups: [usher.internal]
  resources: [admissionplugins/replica]
  verbs: [get]
# For callers with a client certificate. The apiserver's client CA is in kube-system,
# where some clusters let no chart write a RoleBinding.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [extension-apiserver-authentication]
  verbs: [list, watch]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
- apiGroups: [""]
  resources: [namespaces, services]
  verbs: [get, list, watch]
# For the plugins behind a headless Service.
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list]
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  verbs: [get, list, watch]
# An adopted configuration and its twin can have any name.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  verbs: [create, patch, update, delete]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, list, watch]
# For the caBundle of the CRDs that convert through usher.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [patch]
---
# Source: usher/templates/rbac-watchdog.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: usher-watchdog
  labels:
    app.kubernetes.io/name: usher
    app.kubernetes.io/component: watchdog
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: usher-watchdog}
subjects:
- {kind: ServiceAccount, name: usher-watchdog, namespace: usher-system}
---
# Source: usher/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: usher
  labels:
    app.kubernetes.io/name: usher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: usher}
subjects:
- {kind: ServiceAccount, name: usher, namespace: usher-system}
---
# Source: usher/templates/rbac-users.yaml
# The public part of the CA, by which clients verify the admin port.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: usher-ca-reader
  namespace: usher-system
  labels:
    app.kubernetes.io/name: usher
rules:
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [usher-ca]
  verbs: [get]
---
# Source: usher/templates/rbac-users.yaml
# The way to the admin API through the apiserver. It lets a user send a GET to the webhook
# port, where that can only open a tunnel. The admin API then checks the user's own rights.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: usher-tunnel
  namespace: usher-system
  labels:
    app.kubernetes.io/name: usher
rules:
- apiGroups: [""]
  resources: [services/proxy]
  resourceNames: ["https:usher:443"]
  verbs: [get]
---
# Source: usher/templates/rbac-watchdog.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: usher-watchdog
  namespace: usher-system
  labels:
    app.kubernetes.io/name: usher
    app.kubernetes.io/component: watchdog
rules:
# The probe is a dry run, so this ConfigMap is never stored.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [usher-probe]
  verbs: [create, patch]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
---
# Source: usher/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: usher
  namespace: usher-system
  labels:
    app.kubernetes.io/name: usher
rules:
# The leader's Lease, and one for each replica, by which they find each other.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [usher-ca]
  verbs: [get, list, watch, create, patch]
# The probe is a dry run, so this ConfigMap is never stored.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [usher-probe]
  verbs: [create, patch]
# cert-manager's webhooks are not adopted if it issues usher's certificate.
- apiGroups: [cert-manager.io]
  resources: [certificates]
  verbs: [list]
- apiGroups: [""]
  resources: [secrets]
  verbs: [create] # A plain create cannot be limited by name.
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [usher-ca]
  verbs: [get, list, watch, update]
---
# Source: usher/templates/rbac.yaml
# Kubernetes keeps the Events of cluster-scoped objects in the default namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: usher-events
  namespace: default
  labels:
    app.kubernetes.io/name: usher
rules:
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
---
# Source: usher/templates/rbac-users.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: usher-ca-reader
  namespace: usher-system
  labels:
    app.kubernetes.io/name: usher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: usher-ca-reader}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
---
# Source: usher/templates/rbac-users.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: usher-tunnel
  namespace: usher-system
  labels:
    app.kubernetes.io/name: usher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: usher-tunnel}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
---
# Source: usher/templates/rbac-watchdog.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: usher-watchdog
  namespace: usher-system
  labels:
    app.kubernetes.io/name: usher
    app.kubernetes.io/component: watchdog
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: usher-watchdog}
subjects:
- {kind: ServiceAccount, name: usher-watchdog, namespace: usher-system}

---
# Source: usher/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: usher
  namespace: usher-system
  labels:
    app.kubernetes.io/name: usher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: usher}
subjects:
- {kind: ServiceAccount, name: usher, namespace: usher-system}
---
# Source: usher/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: usher-events
  namespace: default
  labels:
    app.kubernetes.io/name: usher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: usher-events}
subjects:
- {kind: ServiceAccount, name: usher, namespace: usher-system}

---
# Source: usher/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: usher
  namespace: usher-system
  labels:
    app.kubernetes.io/name: usher
spec:
  selector:
    app.kubernetes.io/name: usher
    app.kubernetes.io/component: gateway
  ports:
  - {name: webhook, port: 443, targetPort: webhook}
  - {name: admin, port: 8444, targetPort: admin}
  - {name: metrics, port: 9090, targetPort: metrics}

---
# Source: usher/templates/watchdog.yaml
# Only for Prometheus to find the Pod.
apiVersion: v1
kind: Service
metadata:
  name: usher-watchdog
  namespace: usher-system
  labels:
    app.kubernetes.io/name: usher
    app.kubernetes.io/component: watchdog
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: usher
    app.kubernetes.io/component: watchdog
  ports:
  - {name: metrics, port: 9090, targetPort: metrics}
---
# Source: usher/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: usher
  namespace: usher-system
  labels:
    app.kubernetes.io/name: usher
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: usher
      app.kubernetes.io/component: gateway
  template:
    metadata:
      labels:
        app.kubernetes.io/name: usher
        app.kubernetes.io/component: gateway
    spec:
      serviceAccountName: usher
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      priorityClassName: "system-cluster-critical"
      # The shutdown delay, 30 s for the reviews under way, and 5 s to spare.
      terminationGracePeriodSeconds: 40
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: usher
            app.kubernetes.io/component: gateway
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: usher
            app.kubernetes.io/component: gateway
      containers:
      - name: usher
        image: "localhost/usher:dev"
        imagePullPolicy: IfNotPresent
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
        resources:
          limits:
            memory: 1Gi
          requests:
            cpu: 100m
            memory: 256Mi
        args:
        - serve
        - --namespace=usher-system
        - --service=usher
        - --listen=:10250
        - --admin-listen=:8444
        - --metrics-listen=:9090
        - --shutdown-delay=5s
        - --log-level=info
        - --tunnel
        - --ca-overlap=5m
        env:
        - name: GOMEMLIMIT
          value: 921MiB
        - name: POD_IP
          valueFrom: {fieldRef: {fieldPath: status.podIP}}
        ports:
        - {name: webhook, containerPort: 10250}
        - {name: admin, containerPort: 8444}
        - {name: metrics, containerPort: 9090}
        readinessProbe:
          httpGet: {path: /readyz, port: metrics}
          periodSeconds: 2
          timeoutSeconds: 2
        # /healthz does not depend on the apiserver, so an outage there restarts nothing.
        livenessProbe:
          httpGet: {path: /healthz, port: metrics}
          timeoutSeconds: 5

---
# Source: usher/templates/watchdog.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: usher-watchdog
  namespace: usher-system
  labels:
    app.kubernetes.io/name: usher
    app.kubernetes.io/component: watchdog
spec:
  # A second watchdog is harmless, so a rollout starts the new one first.
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: usher
      app.kubernetes.io/component: watchdog
  template:
    metadata:
      labels:
        app.kubernetes.io/name: usher
        app.kubernetes.io/component: watchdog
    spec:
      serviceAccountName: usher-watchdog
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      priorityClassName: "system-cluster-critical"
      # It leaves a lost node after seconds, and not the usual five minutes. The first match counts.
      tolerations:
      - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 10}
      - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 10}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: usher
                  app.kubernetes.io/component: gateway
      containers:
      - name: watchdog
        image: "localhost/usher:dev"
        imagePullPolicy: IfNotPresent
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
        resources:
          limits:
            memory: 64Mi
          requests:
            cpu: 10m
            memory: 32Mi
        args:
        - watchdog
        - --namespace=usher-system
        - --metrics-listen=:9090
        - --eject-after=10s
        - --undo-after=1m
        - --log-level=info
        env:
        - name: GOMEMLIMIT
          value: 40MiB
        ports:
        - {name: metrics, containerPort: 9090}
        readinessProbe:
          httpGet: {path: /healthz, port: metrics}
          timeoutSeconds: 5
        livenessProbe:
          httpGet: {path: /healthz, port: metrics}
          timeoutSeconds: 5
---
# Source: usher/templates/twin-policy.yaml
# A parked webhook is enforced only through its twin. Each configuration of the kind is a parameter in turn,
# so a twin whose original is gone, or has another uid, meets no objection.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-keep-mutating-twins
  labels:
    app.kubernetes.io/name: usher
spec:
  # It guards against a mistake, and must never be what keeps a configuration from being deleted.
  failurePolicy: Ignore
  paramKind: {apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration}
  matchConstraints:
    resourceRules:
    - apiGroups: [admissionregistration.k8s.io]
      apiVersions: [v1]
      resources: [mutatingwebhookconfigurations]
      operations: [DELETE]
  matchConditions:
  - name: is-its-twin
    expression: >-
      oldObject.metadata.name == params.metadata.name + "--usher" &&
      oldObject.metadata.?ownerReferences.orValue([]).exists(owner, owner.uid == params.metadata.uid)
  validations:
  - expression: >-
      !params.?webhooks.orValue([]).exists(webhook,
      webhook.?matchConditions.orValue([]).exists(condition, condition.name == "usher.internal/adopted"))
    reason: Forbidden
    messageExpression: >-
      "the webhooks of " + params.metadata.name + " are enforced only through this twin; " +
      "to remove it, run: usher release " + params.metadata.name
---
# Source: usher/templates/twin-policy.yaml
# A parked webhook is enforced only through its twin. Each configuration of the kind is a parameter in turn,
# so a twin whose original is gone, or has another uid, meets no objection.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-keep-validating-twins
  labels:
    app.kubernetes.io/name: usher
spec:
  # It guards against a mistake, and must never be what keeps a configuration from being deleted.
  failurePolicy: Ignore
  paramKind: {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration}
  matchConstraints:
    resourceRules:
    - apiGroups: [admissionregistration.k8s.io]
      apiVersions: [v1]
      resources: [validatingwebhookconfigurations]
      operations: [DELETE]
  matchConditions:
  - name: is-its-twin
    expression: >-
      oldObject.metadata.name == params.metadata.name + "--usher" &&
      oldObject.metadata.?ownerReferences.orValue([]).exists(owner, owner.uid == params.metadata.uid)
  validations:
  - expression: >-
      !params.?webhooks.orValue([]).exists(webhook,
      webhook.?matchConditions.orValue([]).exists(condition, condition.name == "usher.internal/adopted"))
    reason: Forbidden
    messageExpression: >-
      "the webhooks of " + params.metadata.name + " are enforced only through this twin; " +
      "to remove it, run: usher release " + params.metadata.name
---
# Source: usher/templates/twin-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-keep-mutating-twins
  labels:
    app.kubernetes.io/name: usher
spec:
  policyName: usher-keep-mutating-twins
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# Source: usher/templates/twin-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-keep-validating-twins
  labels:
    app.kubernetes.io/name: usher
spec:
  policyName: usher-keep-validating-twins
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
