{{- if eq .Values.tls.source "cert-manager" -}}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: usher
  namespace: {{ .Release.Namespace }}
  labels: {{- include "usher.labels" . | nindent 4 }}
spec:
  secretName: {{ include "usher.tlsSecret" . }}
  dnsNames:
  - usher.{{ .Release.Namespace }}.svc
  {{- if not .Values.tls.issuerRef }}
  - localhost # for the admin port behind kubectl port-forward
  ipAddresses: [127.0.0.1]
  {{- end }}
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {{- toYaml (.Values.tls.issuerRef | default (dict "name" "usher")) | nindent 4 }}
{{- if not .Values.tls.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: usher
  namespace: {{ .Release.Namespace }}
  labels: {{- include "usher.labels" . | nindent 4 }}
spec:
  ca:
    secretName: usher-root
---
# The root keeps its key when it is renewed. Replicas see a renewal at different
# times, and this way the old root and the new one vouch for all of them.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: usher-root
  namespace: {{ .Release.Namespace }}
  labels: {{- include "usher.labels" . | nindent 4 }}
spec:
  secretName: usher-root
  isCA: true
  commonName: usher-root
  duration: 43800h # five years
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef:
    name: usher-root
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: usher-root
  namespace: {{ .Release.Namespace }}
  labels: {{- include "usher.labels" . | nindent 4 }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
