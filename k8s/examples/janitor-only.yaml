# In place of worker_cleaner: no cloud credentials, and no right to change a node or a pod.
image:
  repository: nodeherd  # Where you pushed it.

clusterName: prod

scaling:
  enabled: false
cycling:
  enabled: false

janitor:
  enabled: true
  # If the URL has a password, prefer `existingSecret`.
  resqueUrls: ["redis://resque-redis.default:6379/0"]
  podSelector: app=resque-worker

# It tells the janitor of a pod's death at once.
watcher:
  replicas: 1

priorityClass:
  create: false
