apiVersion: v2
name: fumehood
description: A sandbox gateway for AI agents, with each sandbox a pod.
type: application
version: 0.1.0
appVersion: 0.1.0
# Its execs use the v5 WebSocket protocol.
kubeVersion: ">=1.30.0-0"
