apiVersion: v1
kind: Pod
metadata:
  name: debug
  namespace: shop-prod
spec:
  containers:
  - name: shell
    image: registry.example/toolbox:latest
    securityContext:
      privileged: true
