resources:
  limits: {memory: 500Mi}
shutdownDelaySeconds: 20
tls: {source: cert-manager}
rbac:
  convertedCRDs: [backups.example.com]
networkPolicy:
  webhookFrom:
  - ipBlock: {cidr: 192.0.2.0/28}
monitoring:
  serviceMonitor: {enabled: true}
  prometheusRule:
    enabled: true
    labels: {release: prometheus}
  dashboard: {enabled: true}
