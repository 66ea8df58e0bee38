# Required: the gateway's image, built from Dockerfile.gateway.
image: ""
imagePullPolicy: IfNotPresent
# Names of secrets in the release's namespace.
imagePullSecrets: []

# More than one need config.snapshotStore, and FUMEHOOD_DATABASE_URL and FUMEHOOD_SECRETS_KEY in envSecret.
replicas: 1

sandboxes:
  # Required: where the default sandbox image was pushed. Without a tag, the gateway adds the one that it expects.
  image: ""
  # By default the release's namespace and name, with -sandboxes. It cannot be the gateway's own.
  namespace: ""
  # If false, the namespace must exist, and should enforce the restricted Pod Security level.
  createNamespace: true
  # The `hard` of a ResourceQuota for that namespace, such as { pods: 200, requests.storage: 2Ti }.
  quota: {}

# The gateway's settings file, as docs/gateway.md and docs/kubernetes.md describe it.
config: {}

# A secret whose keys become the gateway's variables: ANTHROPIC_API_KEY, FUMEHOOD_DATABASE_URL, FUMEHOOD_SECRETS_KEY...
envSecret: ""
# More variables, as in a container's spec.
env: []
# A kubernetes.io/tls secret. With it, the gateway serves HTTPS.
tlsSecret: ""

service:
  type: ClusterIP
  port: 7411
  # A fixed address, instead of one that the cluster picks.
  clusterIP: ""
  annotations: {}

ingress:
  # With a host, there is an Ingress. Its controller must pass on WebSockets, and not time out long calls.
  host: ""
  className: ""
  tlsSecret: ""
  annotations: {}

# For the data folder: the database, unless that is PostgreSQL, and the secrets' key.
persistence:
  size: 10Gi
  storageClass: ""

resources:
  requests: { cpu: 250m, memory: 512Mi }
  limits: { memory: 2Gi }
nodeSelector: {}
tolerations: []
affinity: {}
podAnnotations: {}
serviceAccountAnnotations: {}
