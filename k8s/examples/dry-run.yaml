# Beside a running Cluster Autoscaler: nodeherd says what it would do, and may change nothing.
image:
  repository: nodeherd  # Where you pushed it.

dryRun: true

clusterName: prod
cloudProvider: aws
awsRegion: eu-west-1
autoDiscovery:
  - asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/prod

extraArgs:
  # The settings of docs/recommended.yaml.
  replace-with-cheaper: true
  replace-cost-per-pod: 0.006
  set-pod-deletion-cost: true
  max-drain-parallelism: 4
  max-bulk-soft-taint-count: 50

# Give this role iam/aws-watcher.json alone, which allows no write.
watcher:
  replicas: 1
  serviceAccount: &role
    annotations:
      eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/nodeherd-prod-read-only
actuator:
  replicas: 1
  serviceAccount: *role
planner:
  replicas: 1

# A trial should preempt nobody.
priorityClass:
  create: false

# Leaves Cyclops's definitions alone. To apply the output of `helm template` beside them, also turn
# createMissing off.
crds:
  install: false
  createMissing: true
