# nodeherd on its lab: a real control plane and Redis, with simulated machines and a simulated AWS.
#
#   docker compose up
#   docker compose run --rm shell kubectl create deployment web --image web --replicas 100
#   docker compose run --rm shell nodeherd status
#
# Flower is at http://127.0.0.1:5555, as nodeherd with the password nodeherd.
name: nodeherd

x-container: &container
  build: {context: ., target: lab}
  init: true
  volumes: [lab:/lab]
  cap_drop: [ALL]

# The lab listens only on loopback, so its clients join its network namespace. It picks its own
# ports and keys, and writes them to /lab/env.
x-client: &client
  <<: *container
  network_mode: service:lab
  depends_on:
    lab: {condition: service_healthy, restart: true}
  entrypoint: [sh, -ec, 'set -a; . /lab/env; exec "$$@"', sh]
  # Seconds where production waits minutes.
  environment:
    NODEHERD_LOG_FORMAT: text
    NODEHERD_SCALE_DOWN_UNNEEDED_TIME: 10s
    NODEHERD_SCALE_DOWN_DELAY_AFTER_ADD: 10s
    NODEHERD_SCALE_DOWN_DELAY_AFTER_FAILURE: 10s
    NODEHERD_CHECK_INTERVAL: 10s
    NODEHERD_WAIT_INTERVAL: 5s

services:
  # Redis is one of the servers that the lab starts.
  lab:
    <<: *container
    entrypoint: [nodeherd]
    command: [lab, up, --dir, /lab]
    # Flower's. A port is published by the owner of the network namespace.
    ports: ["127.0.0.1:5555:5555"]
    healthcheck:
      test: [CMD, sh, -ec, "set -a; . /lab/env; kubectl get --raw /readyz"]
      interval: 2s
      start_period: 2m

  watcher:
    <<: *client
    command: [nodeherd, run, watcher]

  planner:
    <<: *client
    command: [nodeherd, run, planner]

  actuator:
    <<: *client
    command: [nodeherd, run, actuator]

  # Database 1 of the lab's Redis plays Resque's.
  janitor:
    <<: *client
    command: [sh, -c, 'exec nodeherd run janitor --resque-url "$${NODEHERD_REDIS_URL%/0}/1"']

  # A published port does not reach the container's loopback, and any other address needs a login.
  flower:
    <<: *client
    command: [nodeherd, run, flower, "--flower-address=0.0.0.0:5555", "--flower-login=nodeherd:nodeherd"]

  shell:
    <<: *client
    profiles: [tools]
    command: [bash]

volumes:
  lab:
