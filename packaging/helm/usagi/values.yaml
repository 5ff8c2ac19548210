# See docs/kubernetes.md.

image:
  # Both are required: build the Dockerfile, and push it to a registry of yours.
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# 1, or 3 or more. Change it with helm upgrade, which moves the data off the pods that go.
replicas: 3
# How long that may take. Give helm a --timeout that is as long.
shrinkTimeoutSeconds: 3600

# Replaces the release's name in those of the objects. It cannot be changed later.
fullnameOverride: ""

auth:
  # The first user, an administrator. It counts only when the cluster is founded.
  username: admin
  # A Secret with the keys password and cluster-secret. Without one, the chart makes both up.
  existingSecret: ""

tls:
  # A Secret with tls.crt and tls.key, as cert-manager writes it. It opens 5671 and 15671.
  existingSecret: ""
  # Keeps 5672 and 15672 open as well.
  allowPlain: false
  # Lets in only AMQP and Kafka clients whose certificates were signed by the Secret's ca.crt.
  verifyClients: false

# Opens 9092, or 9093 with TLS, to clients within Kubernetes.
kafka:
  enabled: false

# Lines of rabbitmq.conf, which override the chart's own.
extraConfig: ""
# Names for enabled_plugins, such as rabbitmq_event_exchange.
plugins: []

# Definitions, as the API exports them, to import when they have changed. Or else a Secret whose *.json keys hold them.
definitions: {}
existingDefinitionsSecret: ""

# Each pod's volume. Kubernetes does not let these be changed later.
storage:
  size: 10Gi
  className: ""

service:
  type: ClusterIP
  annotations: {}
  loadBalancerSourceRanges: []

# For the Prometheus Operator.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
  path: /metrics

# Publishers are blocked at 0.4 of the limit.
resources:
  requests: {cpu: 250m, memory: 1Gi}
  limits: {memory: 1Gi}

# required keeps each pod on a machine of its own; preferred lets them share one, as on a laptop.
antiAffinity: required
nodeAffinity: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""

# For all but the last 30 s of this, a pod that is to stop waits for the others to be able to do without it.
terminationGracePeriodSeconds: 120

# On OpenShift, set runAsUser, runAsGroup and fsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 999
  runAsGroup: 999
  fsGroup: 999
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

podAnnotations: {}
podLabels: {}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
