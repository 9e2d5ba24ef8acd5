# The public part of the CA, by which clients verify the admin port.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: usher-ca-reader
  namespace: {{ .Release.Namespace }}
  labels: {{- include "usher.labels" . | nindent 4 }}
rules:
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [usher-ca]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: usher-ca-reader
  namespace: {{ .Release.Namespace }}
  labels: {{- include "usher.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: usher-ca-reader}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
{{- if include "usher.tunnel" . }}
---
# The way to the admin API through the apiserver. It lets a user send a GET to the webhook
# port, where that can only open a tunnel. The admin API then checks the user's own rights.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: usher-tunnel
  namespace: {{ .Release.Namespace }}
  labels: {{- include "usher.labels" . | nindent 4 }}
rules:
- apiGroups: [""]
  resources: [services/proxy]
  resourceNames: ["https:usher:443"]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: usher-tunnel
  namespace: {{ .Release.Namespace }}
  labels: {{- include "usher.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: usher-tunnel}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
{{- end }}
---
# For those who may use the console; it is bound to nobody. No role of this chart may create
# a plugin or an Adoption, which is as powerful as writing a webhook configuration.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-console
  labels: {{- include "usher.labels" . | nindent 4 }}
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
# For those who may run usher scan; it is bound to nobody. A RoleBinding gives it for one namespace.
# It gives no right to read: a scan lists objects with its user's other rights.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-scan
  labels: {{- include "usher.labels" . | nindent 4 }}
rules:
- apiGroups: [usher.internal]
  resources: [admissionplugins/scan]
  verbs: [create]
