apiVersion: usher.internal/v1alpha1
kind: TestCase
name: a Pod gets its sidecar and its team
object: ../samples/pod.yaml
expect:
  object: expected/pod.yaml
---
apiVersion: usher.internal/v1alpha1
kind: TestCase
name: a team that is there stays
object:
  apiVersion: v1
  kind: Pod
  metadata:
    name: search
    namespace: shop-prod
    labels: {team: platform}
  spec:
    containers:
    - {name: app, image: "registry.example/search:3"}
expect:
  unchanged: true
  called: [team-label]
  notCalled: [log-shipper]
