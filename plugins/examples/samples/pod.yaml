apiVersion: v1
kind: Pod
metadata:
  name: checkout
  namespace: shop-prod
  labels:
    logs: ship
spec:
  containers:
  - name: app
    image: registry.example/checkout:1.8
