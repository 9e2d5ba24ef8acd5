apiVersion: v1
kind: Pod
metadata:
  labels:
    logs: ship
    team: shop
  name: checkout
  namespace: shop-prod
spec:
  containers:
  - image: registry.example/checkout:1.8
    imagePullPolicy: IfNotPresent
    name: app
    resources: {}
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
  - image: registry.example/log-shipper:2.4
    imagePullPolicy: IfNotPresent
    name: log-shipper
    resources: {}
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  restartPolicy: Always
  schedulerName: default-scheduler
  securityContext: {}
  terminationGracePeriodSeconds: 30
status: {}
