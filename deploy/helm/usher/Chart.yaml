apiVersion: v2
name: usher
description: One endpoint for all of a Kubernetes apiserver's webhook calls
type: application
version: 0.1.0
# usher's entries use matchConditions, which are stable from 1.30.
kubeVersion: ">=1.30.0-0"
