# usher is not published: build the image, then load it into the nodes under
# this name, or push it to a registry and name it here.
image:
  repository: localhost/usher
  tag: dev
  pullPolicy: IfNotPresent
  pullSecrets: [] # names of Secrets

replicas: 2

resources:
  requests:
    cpu: 100m
    memory: 256Mi
  limits:
    memory: 1Gi # in Mi or Gi; GOMEMLIMIT is 90% of it

# The gateway's ports in its Pod. Those of the Service stay 443, 8444 and 9090.
ports:
  # 0 means 10250, which the firewalls of managed clusters leave open, or 8443 with hostNetwork.
  webhook: 0
  admin: 8444
  metrics: 9090
# For a control plane that cannot reach the Pods' network. It opens all three ports on the nodes.
hostNetwork: false

# Lets Adoptions put other people's webhook configurations behind usher. For that, usher and its watchdog may
# write every webhook configuration. Run "usher release --all" before you switch it off.
adoption:
  enabled: true

# Ejects usher while the apiserver cannot reach it, and undoes that when it can again.
watchdog:
  enabled: true
  ejectAfter: 10s
  undoAfter: 1m
  resources:
    requests:
      cpu: 10m
      memory: 32Mi
    limits:
      memory: 64Mi # in Mi or Gi; GOMEMLIMIT is 63% of it

# While usher is down, the Pods that its plugins guard cannot be created.
# For a system class the chart adds a ResourceQuota, without which some clusters refuse the Pods.
priorityClassName: system-cluster-critical
nodeSelector: {}
tolerations: []
podAnnotations: {}

logLevel: info
# Serves /mutate and /validate, for hand-written configurations. Any Pod can then have the plugins called.
barePaths: false
# Serves the admin API through the webhook port too, where "usher console" and other commands reach it by way of
# the apiserver. That goes round networkPolicy.adminFrom, so auto means true unless you have narrowed that.
tunnel: auto
# How long a replica goes on serving after SIGTERM, while the Service drops it.
shutdownDelaySeconds: 5
# More environment variables, as in a container's env.
env: []

tls:
  # Where the serving certificate comes from: usher, cert-manager or secret.
  source: usher
  # For usher: how long each step of a CA rotation lasts.
  caOverlap: 5m
  # For cert-manager: an issuer that fills in ca.crt. Empty makes a CA for usher alone.
  issuerRef: {}
  # For secret: a Secret with tls.crt, tls.key and ca.crt, for usher.NAMESPACE.svc.
  secretName: ""
  # A ConfigMap with ca.crt. If set, admission calls need a client certificate from that CA.
  clientCAConfigMap: ""
  # A Secret with tls.crt and tls.key, shown to plugins that ask for a client certificate.
  pluginClientSecret: ""

rbac:
  # The CRDs that usher may patch, to keep their conversion's caBundle current. "*" is all, [] is none.
  convertedCRDs: ["*"]

# Who may connect to each port, as a NetworkPolicy's "from". An empty list admits everyone.
networkPolicy:
  enabled: true
  # The chart cannot know the apiserver's addresses. Narrow it with ipBlocks.
  webhookFrom: []
  adminFrom:
  - namespaceSelector: {}
  metricsFrom:
  - namespaceSelector: {}

tracing:
  # The URL of an OTLP collector. Empty sends no traces.
  endpoint: ""
  protocol: http/protobuf # or grpc
  # The share of reviews to trace where the apiserver has not decided.
  sampleRatio: 1

# The labels are those by which Prometheus and Grafana select each object.
monitoring:
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"
