{{- if .Values.networkPolicy.enabled -}}
# Egress stays open: plugins, the apiserver and a collector can be anywhere.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: usher
  namespace: {{ .Release.Namespace }}
  labels: {{- include "usher.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "usher.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
  {{- range list "webhook" "admin" "metrics" }}
  - ports:
    - port: {{ . }}
    {{- with get $.Values.networkPolicy (print . "From") }}
    from: {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- end }}
  # The replicas ask each other for their decisions.
  - ports:
    - port: admin
    from:
    - podSelector:
        matchLabels: {{- include "usher.selector" . | nindent 10 }}
{{- end }}
