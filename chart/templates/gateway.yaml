{{- $scheme := ternary "HTTP" "HTTPS" (empty .Values.tlsSecret) }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "fumehood.metadata" . | nindent 2 }}
data:
  config.json: {{ include "fumehood.config" . | quote }}
---
# Unlike a Deployment, it ends the old gateway before it starts the new, and keeps its claim when it is removed.
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "fumehood.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  # In order, a gateway that cannot start would hold up the upgrade that corrects it.
  podManagementPolicy: Parallel
  serviceName: {{ .Release.Name }}
  selector:
    matchLabels: {{- include "fumehood.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "fumehood.labels" . | nindent 8 }}
      annotations:
        checksum/config: {{ include "fumehood.config" . | sha256sum }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      # A service named fumehood would otherwise set variables that start with FUMEHOOD_.
      enableServiceLinks: false
      # Five more than the drain takes.
      terminationGracePeriodSeconds: {{ div (.Values.config.drainTimeoutMs | default 25000 | int) 1000 | add 5 }}
      imagePullSecrets:
        {{- range .Values.imagePullSecrets }}
        - name: {{ . }}
        {{- end }}
      nodeSelector: {{- toYaml .Values.nodeSelector | nindent 8 }}
      tolerations: {{- toYaml .Values.tolerations | nindent 8 }}
      affinity: {{- toYaml .Values.affinity | nindent 8 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: gateway
          image: {{ required "Set image to the gateway's image, built from Dockerfile.gateway." .Values.image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args: [serve]
          env:
            - { name: FUMEHOOD_CONFIG, value: /config/config.json }
            # A folder that is the gateway's own, which the volume's root is not.
            - { name: FUMEHOOD_DATA_DIR, value: /data/fumehood }
            {{- if gt (int .Values.replicas) 1 }}
            {{- $_ := required "Several replicas need config.snapshotStore." .Values.config.snapshotStore }}
            - { name: POD_IP, valueFrom: { fieldRef: { fieldPath: status.podIP } } }
            - { name: FUMEHOOD_PEER_ADDRESS, value: "$(POD_IP):7412" }
            {{- end }}
            {{- with .Values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          {{- with .Values.envSecret }}
          envFrom:
            - secretRef: { name: {{ . | quote }} }
          {{- end }}
          ports:
            - { name: api, containerPort: 7411 }
          # It listens only once it has probed the network, for which a node may first have to pull the sandbox image.
          startupProbe:
            httpGet: { path: /healthz, port: api, scheme: {{ $scheme }} }
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 600
          livenessProbe:
            httpGet: { path: /healthz, port: api, scheme: {{ $scheme }} }
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: api, scheme: {{ $scheme }} }
            periodSeconds: 5
            timeoutSeconds: 10
          resources: {{- toYaml .Values.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: config, mountPath: /config }
            - { name: tmp, mountPath: /tmp }
            {{- if .Values.tlsSecret }}
            - { name: tls, mountPath: /tls }
            {{- end }}
      volumes:
        - { name: config, configMap: { name: {{ .Release.Name }} } }
        - { name: tmp, emptyDir: {} }
        {{- with .Values.tlsSecret }}
        - { name: tls, secret: { secretName: {{ . | quote }} } }
        {{- end }}
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests: { storage: {{ .Values.persistence.size | quote }} }
