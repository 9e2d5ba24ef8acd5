{{- include "usher.check" . -}}
{{- $tls := .Values.tls -}}
{{- $tlsSecret := include "usher.tlsSecret" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: usher
  namespace: {{ .Release.Namespace }}
  labels: {{- include "usher.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      {{- if and .Values.hostNetwork (gt (int .Values.replicas) 1) }}
      # A node has room for one replica, so without a spare node an old one must go first.
      maxUnavailable: 1
      {{- else }}
      maxUnavailable: 0
      {{- end }}
      maxSurge: 1
  selector:
    matchLabels: {{- include "usher.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "usher.selector" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: usher
      {{- include "usher.pod" . | nindent 6 }}
      {{- with .Values.tolerations }}
      tolerations: {{- toYaml . | nindent 6 }}
      {{- end }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      # The shutdown delay, 30 s for the reviews under way, and 5 s to spare.
      terminationGracePeriodSeconds: {{ add .Values.shutdownDelaySeconds 35 }}
      topologySpreadConstraints:
      {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
      - topologyKey: {{ . }}
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels: {{- include "usher.selector" $ | nindent 12 }}
      {{- end }}
      containers:
      - name: usher
        {{- include "usher.container" . | nindent 8 }}
        resources: {{- toYaml .Values.resources | nindent 10 }}
        args:
        - serve
        - --namespace={{ .Release.Namespace }}
        - --service=usher
        - --listen=:{{ include "usher.webhookPort" . }}
        - --admin-listen=:{{ .Values.ports.admin }}
        - --metrics-listen=:{{ .Values.ports.metrics }}
        - --shutdown-delay={{ .Values.shutdownDelaySeconds }}s
        - --log-level={{ .Values.logLevel }}
        {{- if include "usher.tunnel" . }}
        - --tunnel
        {{- end }}
        {{- if .Values.barePaths }}
        - --bare-paths
        {{- end }}
        {{- if not .Values.adoption.enabled }}
        - --no-adoption
        {{- end }}
        {{- if $tlsSecret }}
        - --tls-cert=/etc/usher/tls/tls.crt
        - --tls-key=/etc/usher/tls/tls.key
        {{- else }}
        - --ca-overlap={{ $tls.caOverlap }}
        {{- end }}
        {{- if $tls.clientCAConfigMap }}
        - --client-ca=/etc/usher/client-ca/ca.crt
        {{- end }}
        {{- if $tls.pluginClientSecret }}
        - --plugin-cert=/etc/usher/plugin-client/tls.crt
        - --plugin-key=/etc/usher/plugin-client/tls.key
        {{- end }}
        env:
        - name: GOMEMLIMIT
          value: {{ include "usher.goMemoryLimit" (dict "resources" .Values.resources "percent" 90) }}
        - name: POD_IP
          valueFrom: {fieldRef: {fieldPath: status.podIP}}
        {{- if .Values.tracing.endpoint }}
        - name: OTEL_EXPORTER_OTLP_ENDPOINT
          value: {{ .Values.tracing.endpoint | quote }}
        - name: OTEL_EXPORTER_OTLP_PROTOCOL
          value: {{ .Values.tracing.protocol }}
        - name: OTEL_TRACES_SAMPLER
          value: parentbased_traceidratio
        - name: OTEL_TRACES_SAMPLER_ARG
          value: {{ .Values.tracing.sampleRatio | quote }}
        {{- end }}
        {{- with .Values.env }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        ports:
        - {name: webhook, containerPort: {{ include "usher.webhookPort" . }}}
        - {name: admin, containerPort: {{ .Values.ports.admin }}}
        - {name: metrics, containerPort: {{ .Values.ports.metrics }}}
        readinessProbe:
          httpGet: {path: /readyz, port: metrics}
          periodSeconds: 2
          timeoutSeconds: 2
        # /healthz does not depend on the apiserver, so an outage there restarts nothing.
        livenessProbe:
          httpGet: {path: /healthz, port: metrics}
          timeoutSeconds: 5
      {{- if or $tlsSecret $tls.clientCAConfigMap $tls.pluginClientSecret }}
        volumeMounts:
        {{- range $name, $source := dict "tls" $tlsSecret "client-ca" $tls.clientCAConfigMap "plugin-client" $tls.pluginClientSecret }}
        {{- if $source }}
        - {name: {{ $name }}, mountPath: /etc/usher/{{ $name }}, readOnly: true}
        {{- end }}
        {{- end }}
      volumes:
      {{- with $tlsSecret }}
      - {name: tls, secret: {secretName: {{ . | quote }}}}
      {{- end }}
      {{- with $tls.clientCAConfigMap }}
      - {name: client-ca, configMap: {name: {{ . | quote }}}}
      {{- end }}
      {{- with $tls.pluginClientSecret }}
      - {name: plugin-client, secret: {secretName: {{ . | quote }}}}
      {{- end }}
      {{- end }}
