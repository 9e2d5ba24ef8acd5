{{- /* A cluster has one usher, so names are fixed and do not follow the release's. */ -}}

{{- define "usher.labels" -}}
app.kubernetes.io/name: usher
{{- end }}

{{- /* The hook's Pod lacks these, so the Service never sends it a review. */ -}}
{{- define "usher.selector" -}}
{{ include "usher.labels" . }}
app.kubernetes.io/component: gateway
{{- end }}

{{- /* What the gateway's Pods and the hook's have in common. */ -}}
{{- define "usher.pod" -}}
serviceAccountName: usher
securityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
{{- with .Values.priorityClassName }}
priorityClassName: {{ . | quote }}
{{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
{{- range . }}
- name: {{ . | quote }}
{{- end }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.tolerations }}
tolerations: {{- toYaml . | nindent 0 }}
{{- end }}
{{- end }}

{{- define "usher.container" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources: {{- toYaml .Values.resources | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}

{{- /* Below the limit, so that the collector works harder before the kernel kills. */ -}}
{{- define "usher.goMemoryLimit" -}}
{{- $limit := .Values.resources.limits.memory -}}
{{- $mebibytes := mul (regexFind "[0-9]+" $limit) (hasSuffix "Gi" $limit | ternary 1024 1) -}}
{{ div (mul $mebibytes 9) 10 }}MiB
{{- end }}

{{- /* The Secret with the serving certificate. It is empty when usher makes its own. */ -}}
{{- define "usher.tlsSecret" -}}
{{- if eq .Values.tls.source "cert-manager" -}}
usher-tls
{{- else if eq .Values.tls.source "secret" -}}
{{ required "tls.source=secret needs tls.secretName" .Values.tls.secretName }}
{{- end }}
{{- end }}

{{- /* Refuses what usher would refuse at start-up, and values that would do nothing. */ -}}
{{- define "usher.check" -}}
{{- if or (eq .Release.Namespace "default") (hasPrefix "kube-" .Release.Namespace) }}
{{- fail (printf "usher's namespace is exempt from all plugins, so it cannot be %s: use --namespace usher-system --create-namespace" .Release.Namespace) }}
{{- end }}
{{- if and .Values.tls.secretName (ne .Values.tls.source "secret") }}
{{- fail "tls.secretName needs tls.source=secret" }}
{{- end }}
{{- if and .Values.tls.pluginClientSecret (not .Values.tls.clientCAConfigMap) (not (and .Values.networkPolicy.enabled .Values.networkPolicy.webhookFrom)) }}
{{- fail "tls.pluginClientSecret needs tls.clientCAConfigMap or networkPolicy.webhookFrom, or any Pod could reach the plugins as usher" }}
{{- end }}
{{- if and .Values.tls.issuerRef (ne .Values.tls.source "cert-manager") }}
{{- fail "tls.issuerRef needs tls.source=cert-manager" }}
{{- end }}
{{- end }}
