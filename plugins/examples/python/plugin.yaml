apiVersion: usher.internal/v1alpha1
kind: AdmissionPlugin
metadata:
  name: memory-limits
spec:
  type: Validating
  mode: Shadow
  clientConfig:
    url: http://127.0.0.1:9444/validate
  admissionReviewVersions: [v1]
  kinds:
  - {group: "", version: v1, kind: Pod}
  operations: [CREATE]
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
  sideEffects: None
