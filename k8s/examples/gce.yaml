# Scaling and cycling on Compute Engine. docs/install.md shows how to make the service account.
image:
  repository: nodeherd  # Where you pushed it.

clusterName: prod
cloudProvider: gce
gceProject: shop-prod
gceZone: europe-west1-b
autoDiscovery:
  - mig:namePrefix=prod-,min=0,max=20

watcher:
  serviceAccount: &identity
    annotations:
      iam.gke.io/gcp-service-account: nodeherd@shop-prod.iam.gserviceaccount.com
actuator:
  serviceAccount: *identity
