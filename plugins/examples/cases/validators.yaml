# With "go run ./plugins/examples/serve" running:
#   usher test plugins/examples/cases --config plugins/examples/plugins.yaml
apiVersion: usher.internal/v1alpha1
kind: TestCase
name: a privileged container with a floating tag
object: ../samples/bad-pod.yaml
expect:
  deniedBy:
    no-privilege: container shell may not be privileged
    pinned-images: pin the image
---
apiVersion: usher.internal/v1alpha1
kind: TestCase
name: a registry's port is no tag
object:
  apiVersion: v1
  kind: Pod
  metadata: {name: web}
  spec:
    containers:
    - {name: app, image: "registry.example:5000/web"}
expect:
  deniedBy: [pinned-images]
---
apiVersion: usher.internal/v1alpha1
kind: TestCase
name: kube-system may use the host's network
object:
  apiVersion: v1
  kind: Pod
  metadata: {name: proxy, namespace: kube-system}
  spec:
    hostNetwork: true
    containers:
    - {name: proxy, image: "registry.example/proxy:1.34"}
expect:
  allowed: true
  notCalled: [no-privilege, pinned-images]
---
apiVersion: usher.internal/v1alpha1
kind: TestCase
name: an update may not unpin an image
user: {username: dev, groups: [shop]}
oldObject: ../samples/pod.yaml
object:
  apiVersion: v1
  kind: Pod
  metadata: {name: checkout, namespace: shop-prod}
  spec:
    containers:
    - {name: app, image: "registry.example/checkout:latest"}
expect:
  deniedBy:
    pinned-images: container app
---
apiVersion: usher.internal/v1alpha1
kind: TestCase
name: a bad Pod can be deleted
operation: DELETE
object: ../samples/bad-pod.yaml
expect:
  notCalled: ["*"]
