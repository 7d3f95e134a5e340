# docs/install.md shows how to install the chart, and examples/ has whole installations.

# No image is published. Build the Dockerfile, push it, and name it here.
image:
  repository: nodeherd
  tag: ""  # By default the chart's appVersion.
  pullPolicy: IfNotPresent
  pullSecrets: []  # Names of Secrets.

clusterName: default

# Say what would be done, and do none of it. The roles then allow no change to nodes or pods.
dryRun: false

# Run everything, the bundled Redis included, in one pod. `all` below configures it.
singlePod: false

# For a cluster whose pods have only IPv6 addresses.
ipv6: false

cloudProvider: aws
awsRegion: ""
gceProject: ""
gceZone: ""
# Such as asg:tag=k8s.io/cluster-autoscaler/prod, or mig:namePrefix=prod-,min=0,max=20.
autoDiscovery: []
# Such as 0:20:general. On GCE the name is the group's URL.
nodeGroups: []

scaling:
  enabled: true
cycling:
  enabled: true
  # Requests with `labelsToRemove` need the right to patch any pod: see docs/security.md.
  removePodLabels: true

# Any other flag of `nodeherd run`, as in Cluster Autoscaler's chart. A list repeats its flag.
extraArgs: {}

# For `expander: priority`, such as {10: [".*"], 50: [".*-reserved"]}.
expanderPriorities: {}

redis:
  # Without the bundled Redis, give `url` or `existingSecret`.
  bundled: true
  # The bundled one's. By default it is made up at installation, and kept on upgrades.
  password: ""
  # An outside one: redis://, rediss:// or redis[s]+sentinel://HOST,HOST/MASTER.
  url: ""
  # Has the key `password` for the bundled Redis, or `url` for an outside one.
  existingSecret: ""
  # Mounted at /etc/nodeherd/redis, for the URL's ssl_ca_certs, ssl_certfile and ssl_keyfile.
  tlsSecret: ""
  # The bundled one's image is redis:8.2-alpine. Give another as one string, or any of its parts.
  # It has no default here, since Helm warns when a string and a map replace each other.
  # image: {repository: redis, tag: 8.2-alpine, pullPolicy: IfNotPresent}
  # Leave Redis a third of its memory limit for its own needs.
  maxMemory: 512mb
  resources:
    requests: {cpu: 50m, memory: 192Mi}
    limits: {memory: 768Mi}

# Every service also takes:
#   serviceAccount: {create: true, name: "", annotations: {}}
#   env: {NAME: value}
#   envFrom, volumes, volumeMounts: as in a pod
watcher:
  # A janitor can do without it. It then finds a dead pod at its next sweep, not at once.
  enabled: true
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

planner:
  replicas: 2
  resources:
    requests: {cpu: 200m, memory: 384Mi}
    limits: {memory: 2Gi}

actuator:
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 192Mi}
    limits: {memory: 512Mi}

janitor:
  enabled: false
  resqueUrls: []
  # Has the key `resque-url`, with several URLs separated by spaces.
  existingSecret: ""
  # With this, the janitor may list pods only in that namespace.
  podNamespace: ""
  podSelector: ""
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 512Mi}

chatops:
  enabled: false
  botToken: ""
  appToken: ""
  # Has the keys `bot-token` and `app-token`.
  existingSecret: ""
  # Slack's ids: of the channel for notices, and of the people who may change things.
  channel: ""
  allowedUsers: []
  resources:
    requests: {cpu: 20m, memory: 128Mi}
    limits: {memory: 256Mi}

flower:
  enabled: true
  # USER:PASSWORD. By default the user is nodeherd, and a password is made up and kept.
  login: ""
  # Has the key `login`.
  existingSecret: ""
  resources:
    requests: {cpu: 20m, memory: 128Mi}
    limits: {memory: 384Mi}

# The one pod of `singlePod`.
all:
  resources:
    requests: {cpu: 200m, memory: 768Mi}
    limits: {memory: 2Gi}

crds:
  # Cycling's three definitions, as Helm's --skip-crds and --include-crds say. Helm 4 fails on a
  # conflict if Cyclops's are installed.
  install: true
  # With `install: false`, create only those that the cluster lacks, whatever those flags say.
  # `helm template` cannot see the cluster, and renders all three.
  createMissing: false

rbac:
  create: true

# Keeps the watcher's Leases renewed on a busy API server: see docs/watcher.md. Needs `rbac.create`.
flowSchema:
  create: false

priorityClass:
  create: true
  # An existing class, with `create: false`.
  name: ""
  # The highest that Kubernetes allows outside its own system classes.
  value: 1000000000

# `preferred`, `required` or `never`. With `required`, nodeherd cannot run on spot nodes alone.
avoidSpot: preferred
# Added to kubernetes.io/os: linux. For an image of one platform, give its kubernetes.io/arch.
nodeSelector: {}
tolerations: []
podLabels: {}
podAnnotations: {}

networkPolicy:
  enabled: true
  # Who else may connect, as NetworkPolicy peers. `kubectl port-forward` needs no entry.
  redisFrom: []
  flowerFrom: []

monitoring:
  # These two need the Prometheus Operator's CRDs.
  podMonitor: false
  prometheusRule: false
  # A ConfigMap that Grafana's sidecar loads.
  dashboard: false
  # Whatever your Prometheus and Grafana select them by.
  labels: {}
