# The example plugins, as "go run ./plugins/examples/serve" serves them.
apiVersion: usher.internal/v1alpha1
kind: AdmissionPlugin
metadata:
  name: log-shipper
spec:
  type: Mutating
  clientConfig:
    url: http://127.0.0.1:9443/log-shipper
  admissionReviewVersions: [v1]
  kinds:
  - {group: "", version: v1, kind: Pod}
  operations: [CREATE]
  objectSelector:
    matchLabels:
      logs: ship
  sideEffects: None
  reads: [/spec/containers]
  writes: [/spec/containers]
---
apiVersion: usher.internal/v1alpha1
kind: AdmissionPlugin
metadata:
  name: team-label
spec:
  type: Mutating
  clientConfig:
    url: http://127.0.0.1:9443/team-label
  admissionReviewVersions: [v1]
  kinds:
  - {group: "", version: v1, kind: Pod}
  - {group: apps, version: v1, kind: Deployment}
  failurePolicy: Ignore
  sideEffects: None
  reads: [/metadata/labels]
  writes: [/metadata/labels/team]
---
apiVersion: usher.internal/v1alpha1
kind: AdmissionPlugin
metadata:
  name: pinned-images
spec:
  type: Validating
  clientConfig:
    url: http://127.0.0.1:9443/pinned-images
  admissionReviewVersions: [v1]
  kinds:
  - {group: "", version: v1, kind: Pod}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
  sideEffects: None
---
apiVersion: usher.internal/v1alpha1
kind: AdmissionPlugin
metadata:
  name: no-privilege
spec:
  type: Validating
  clientConfig:
    url: http://127.0.0.1:9443/no-privilege
  admissionReviewVersions: [v1beta1]
  kinds:
  - {group: "", version: v1, kind: Pod}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
  sideEffects: None
---
apiVersion: usher.internal/v1alpha1
kind: AdmissionPlugin
metadata:
  name: backups
spec:
  type: Conversion
  clientConfig:
    url: http://127.0.0.1:9443/backups
  conversionReviewVersions: [v1]
  kinds:
  - {group: example.com, version: "*", kind: Backup}
  toVersions: [v1, v2]
