apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "fumehood.metadata" . | nindent 2 }}
  annotations: {{- toYaml .Values.serviceAccountAnnotations | nindent 4 }}
---
# All that the gateway may do, and only where the sandboxes are.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}
  namespace: {{ include "fumehood.sandboxNamespace" . }}
  labels: {{- include "fumehood.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, delete]
  # A WebSocket starts as a GET, and newer API servers ask for create as well.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  # patch enlarges one, when a sandbox's disk limit is raised.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [create, get, list, patch, delete]
  # To say why a pod does not start.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .Release.Name }}
  namespace: {{ include "fumehood.sandboxNamespace" . }}
  labels: {{- include "fumehood.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ .Release.Name }}
subjects:
  - kind: ServiceAccount
    name: {{ .Release.Name }}
    namespace: {{ .Release.Namespace }}
