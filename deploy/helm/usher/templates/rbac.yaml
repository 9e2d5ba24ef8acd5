apiVersion: v1
kind: ServiceAccount
metadata:
  name: usher
  namespace: {{ .Release.Namespace }}
  labels: {{- include "usher.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher
  labels: {{- include "usher.labels" . | nindent 4 }}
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
{{- if .Values.adoption.enabled }}
# An adopted configuration and its twin can have any name.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  verbs: [create, patch, update, delete]
{{- else }}
# usher creates these by server-side apply, which is authorized by name. Entries spill
# into the numbered ones. usher-trial is only written as a dry run, to validate a plugin.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [usher-trial, {{ include "usher.configurations" . }}]
  verbs: [create, patch, update, delete]
# The probe's entry. Its name sorts before those of other configurations.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [0-usher-probe]
  verbs: [create, patch, update, delete]
# For a cluster that an earlier release left ejected.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [usher-ejected]
  verbs: [patch, update, delete]
{{- end }}
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, list, watch]
{{- with .Values.rbac.convertedCRDs }}
# For the caBundle of the CRDs that convert through usher.
{{ include "usher.patchCRDs" . }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: usher
  labels: {{- include "usher.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: usher}
subjects:
- {kind: ServiceAccount, name: usher, namespace: {{ .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: usher
  namespace: {{ .Release.Namespace }}
  labels: {{- include "usher.labels" . | nindent 4 }}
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
{{- if .Values.adoption.enabled }}
# cert-manager's webhooks are not adopted if it issues usher's certificate.
- apiGroups: [cert-manager.io]
  resources: [certificates]
  verbs: [list]
{{- end }}
{{- if eq .Values.tls.source "usher" }}
- apiGroups: [""]
  resources: [secrets]
  verbs: [create] # A plain create cannot be limited by name.
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [usher-ca]
  verbs: [get, list, watch, update]
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: usher
  namespace: {{ .Release.Namespace }}
  labels: {{- include "usher.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: usher}
subjects:
- {kind: ServiceAccount, name: usher, namespace: {{ .Release.Namespace }}}
---
# Kubernetes keeps the Events of cluster-scoped objects in the default namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: usher-events
  namespace: default
  labels: {{- include "usher.labels" . | nindent 4 }}
rules:
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: usher-events
  namespace: default
  labels: {{- include "usher.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: usher-events}
subjects:
- {kind: ServiceAccount, name: usher, namespace: {{ .Release.Namespace }}}
