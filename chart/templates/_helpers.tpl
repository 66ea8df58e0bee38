{{- define "fumehood.selector" -}}
app.kubernetes.io/name: fumehood
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "fumehood.labels" -}}
{{ include "fumehood.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The metadata of an object beside the gateway. */}}
{{- define "fumehood.metadata" -}}
name: {{ .Release.Name }}
namespace: {{ .Release.Namespace }}
labels: {{- include "fumehood.labels" . | nindent 2 }}
{{- end }}

{{- define "fumehood.sandboxNamespace" -}}
{{- $usual := list .Release.Namespace .Release.Name "sandboxes" | uniq | join "-" }}
{{- $namespace := .Values.sandboxes.namespace | default $usual }}
{{- if eq $namespace .Release.Namespace }}
{{- fail "sandboxes.namespace must not be the gateway's: the right to make pods there is the right to read its secrets." }}
{{- end }}
{{- $namespace }}
{{- end }}

{{/* The operator's settings, under those that the chart's objects depend on. */}}
{{- define "fumehood.config" -}}
{{- $service := printf "%s.%s" .Release.Name .Release.Namespace }}
{{- $names := list .Release.Name $service (print $service ".svc") (print $service ".svc.cluster.local") .Values.ingress.host }}
{{- $image := required "Set sandboxes.image to where the sandbox image was pushed." .Values.sandboxes.image }}
{{- $own := dict "host" "0.0.0.0" "port" 7411 }}
{{- $_ := set $own "allowedHosts" (concat $names (.Values.config.allowedHosts | default list) | compact) }}
{{- $_ := set $own "kubernetes" (dict "namespace" (include "fumehood.sandboxNamespace" .) "image" $image) }}
{{- if .Values.tlsSecret }}
{{- $_ := set $own "tls" (dict "cert" "/tls/tls.crt" "key" "/tls/tls.key") }}
{{- end }}
{{- mergeOverwrite (deepCopy .Values.config) $own | toPrettyJson }}
{{- end }}
