{{- $namespace := include "fumehood.sandboxNamespace" . }}
{{- if .Values.sandboxes.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $namespace }}
  labels:
    {{- include "fumehood.labels" . | nindent 4 }}
    # So that even a gateway that was taken over can make no privileged pod.
    pod-security.kubernetes.io/enforce: restricted
  annotations:
    # It holds the sandboxes' files.
    helm.sh/resource-policy: keep
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: fumehood-deny-all
  namespace: {{ $namespace }}
  labels: {{- include "fumehood.labels" . | nindent 4 }}
  annotations:
    # Sandboxes outlive their gateway by minutes.
    helm.sh/resource-policy: keep
spec:
  podSelector:
    matchExpressions:
      - { key: fumehood.sandbox, operator: Exists }
  policyTypes: [Ingress, Egress]
{{- with .Values.sandboxes.quota }}
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: {{ $.Release.Name }}
  namespace: {{ $namespace }}
  labels: {{- include "fumehood.labels" $ | nindent 4 }}
spec:
  hard: {{- toYaml . | nindent 4 }}
{{- end }}
