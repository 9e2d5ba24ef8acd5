apiVersion: v1
kind: Service
metadata:
  name: usher
  namespace: {{ .Release.Namespace }}
  labels: {{- include "usher.labels" . | nindent 4 }}
spec:
  selector: {{- include "usher.selector" . | nindent 4 }}
  ports:
  - {name: webhook, port: 443, targetPort: webhook}
  - {name: admin, port: 8444, targetPort: admin}
  - {name: metrics, port: 9090, targetPort: metrics}
