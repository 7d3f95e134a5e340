# Scaling and cycling on Compute Engine. docs/gce.md shows how to make the service account.
image:
  repository: nodeherd  # Where you pushed it.

clusterName: prod
cloudProvider: gce
gceProject: shop-prod
gceZone: europe-west1-b
autoDiscovery:
  - mig:namePrefix=prod-,min=0,max=20

extraArgs:
  # GKE's control plane holds this Lease even with its autoscaling off. Remove the line on a cluster
  # that is not GKE, where its holder would be a Cluster Autoscaler to yield to.
  ignore-lease: kube-system/cluster-autoscaler
  # The settings of docs/recommended.yaml.
  replace-with-cheaper: true
  replace-cost-per-pod: 0.006
  set-pod-deletion-cost: true
  max-drain-parallelism: 4
  max-bulk-soft-taint-count: 50

flowSchema:
  create: true

watcher:
  serviceAccount: &identity
    annotations:
      iam.gke.io/gcp-service-account: nodeherd@shop-prod.iam.gserviceaccount.com
actuator:
  serviceAccount: *identity
