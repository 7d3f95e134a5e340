# Scaling and cycling on EKS. docs/eks.md shows how to make the role.
image:
  repository: nodeherd  # Where you pushed it.

clusterName: prod
cloudProvider: aws
awsRegion: eu-west-1
autoDiscovery:
  - asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/prod

extraArgs:
  balance-similar-node-groups: true
  # The settings of docs/recommended.yaml.
  replace-with-cheaper: true
  replace-cost-per-pod: 0.006
  set-pod-deletion-cost: true
  max-drain-parallelism: 4
  max-bulk-soft-taint-count: 50

flowSchema:
  create: true

watcher:
  serviceAccount: &role
    annotations:
      eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/nodeherd-prod
actuator:
  serviceAccount: *role

# Scaling and cycling work without Flower. For the janitor's values, see janitor-only.yaml.
flower:
  enabled: false
