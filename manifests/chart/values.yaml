image:
  # A release's chart names that release's image. From a checkout, build one, push it to your registry and name it here.
  repository: kvcache-operator
  # Defaults to the chart's appVersion.
  tag: ""
  # sha256:..., which takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of existing pull Secrets. Leaders pull this image too, for their
  # supervisor, so each Secret must exist in both the release's namespace and the store namespace.
  pullSecrets: []
  # The content of a Docker config.json. The chart makes a pull Secret of it in both namespaces.
  dockerConfigJSON: ""

store:
  # Where leaders and members run. It must differ from the release's namespace.
  namespace: kvcache-store
  createNamespace: true
  # The Pod Security level of that namespace. Disk tiers, host paths, RDMA and EFA need privileged.
  podSecurity: restricted
  # The image that a new backend gets if it names none. Empty keeps the operator's own default.
  defaultImage: ""

# Also render the release's namespace, for tools that only apply the rendered manifests.
createNamespace: false

crds:
  install: true

replicas: 2
# Empty, store addresses end in ".svc" and rely on the Pods' DNS search path.
clusterDomain: ""
logLevel: info
logFormat: json
extraArgs: []
extraEnv: []

resources:
  requests:
    cpu: 50m
    memory: 96Mi
  limits:
    memory: 256Mi

# The operator's own user id. Stores take theirs from each backend's securityContext.
runAsUser: 65532
# Leaves the user id out of the operator's and the stores' Pods, for a cluster that assigns one,
# as OpenShift does. Changing it restarts every store.
platformAssignsUser: false

nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
priorityClassName: ""
podLabels: {}
podAnnotations: {}

webhook:
  port: 9443
  timeoutSeconds: 10
  # While no replica of the operator answers: Fail holds new engine Pods back, and Ignore
  # starts them without the cache, which they then lack until they are replaced.
  injectFailurePolicy: Fail

monitoring:
  # Namespaces that may reach the leaders' admin port, which serves the store's own metrics
  # and also, without authentication, every administrative route.
  namespaces: []
  # These three need the Prometheus Operator's CRDs.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  # Scrapes the leaders, which needs Prometheus's namespace in the list above, and the injected engines.
  podMonitors:
    enabled: false
    interval: 30s
    # The name of the engines' container port that serves /metrics.
    enginePort: http
    labels: {}
  rules:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"
