{{- /* A cluster has one usher, so names are fixed and do not follow the release's. */ -}}

{{- define "usher.labels" -}}
app.kubernetes.io/name: usher
{{- end }}

{{- /* The hook's Pod lacks these, so the Service never sends it a review. */ -}}
{{- define "usher.selector" -}}
{{ include "usher.labels" . }}
app.kubernetes.io/component: gateway
{{- end }}

{{- define "usher.watchdogSelector" -}}
{{ include "usher.labels" . }}
app.kubernetes.io/component: watchdog
{{- end }}

{{- /* What the Pods of the gateway, the watchdog and the hook have in common. */ -}}
{{- define "usher.pod" -}}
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
{{- end }}

{{- define "usher.container" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}

{{- /* A percentage of the limit, so that the collector works harder before the kernel kills. */ -}}
{{- define "usher.goMemoryLimit" -}}
{{- $limit := .resources.limits.memory -}}
{{- $mebibytes := mul (regexFind "[0-9]+" $limit) (hasSuffix "Gi" $limit | ternary 1024 1) -}}
{{ div (mul $mebibytes .percent) 100 }}MiB
{{- end }}

{{- /* Firewalls let the control plane reach 10250, because it is the kubelet's port. On the node it is taken. */ -}}
{{- define "usher.webhookPort" -}}
{{ .Values.ports.webhook | default (.Values.hostNetwork | ternary 8443 10250) | int }}
{{- end }}

{{- /* Empty if the tunnel is off. It goes round networkPolicy.adminFrom, so whoever has narrowed that must ask for it. */ -}}
{{- define "usher.tunnel" -}}
{{- $policy := .Values.networkPolicy -}}
{{- $narrowed := and $policy.enabled $policy.adminFrom (not (has (dict "namespaceSelector" dict) $policy.adminFrom)) -}}
{{- if kindIs "bool" .Values.tunnel | ternary .Values.tunnel (not $narrowed) }}on{{ end }}
{{- end }}

{{- /* The names that the configurations with entries can have. */ -}}
{{- define "usher.configurations" -}}
usher{{ range untilStep 2 33 1 }}, usher-{{ printf "%02d" . }}{{ end }}
{{- end }}

{{- /* The rule that allows patching the CRDs of a list. */ -}}
{{- define "usher.patchCRDs" -}}
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  {{- if not (has "*" .) }}
  resourceNames: {{ toJson . }}
  {{- end }}
  verbs: [patch]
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
{{- if and .Values.tls.pluginClientSecret (not .Values.tls.clientCAConfigMap) .Values.hostNetwork }}
{{- fail "tls.pluginClientSecret needs tls.clientCAConfigMap with hostNetwork, which a NetworkPolicy does not guard" }}
{{- end }}
{{- $ports := list (include "usher.webhookPort" . | int) (int .Values.ports.admin) (int .Values.ports.metrics) }}
{{- if ne (len (uniq $ports)) 3 }}
{{- fail (printf "ports.webhook, ports.admin and ports.metrics must differ, and are %v" $ports) }}
{{- end }}
{{- if and .Values.hostNetwork (has 10250 $ports) }}
{{- fail "with hostNetwork, port 10250 is the kubelet's: choose another in ports" }}
{{- end }}
{{- if and .Values.tls.issuerRef (ne .Values.tls.source "cert-manager") }}
{{- fail "tls.issuerRef needs tls.source=cert-manager" }}
{{- end }}
{{- if not .Values.adoption.enabled }}
{{- include "usher.checkNoTwins" . }}
{{- end }}
{{- end }}

{{- /* Without the rights for adoption, neither usher nor its watchdog could hand a configuration back. */ -}}
{{- define "usher.checkNoTwins" -}}
{{- range list "MutatingWebhookConfiguration" "ValidatingWebhookConfiguration" }}
{{- range (lookup "admissionregistration.k8s.io/v1" . "" "").items }}
{{- with dig "metadata" "annotations" "usher.internal/twin-of" "" . }}
{{- fail (printf "%s is adopted: run \"usher release --all\" before you set adoption.enabled=false" .) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
