# edge0 beside a lab job: docker compose -f docker/compose.yaml run --rm lab-job
name: edge0

x-locked-down: &locked-down
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  edge0:
    <<: *locked-down
    image: edge0
    build: { context: .., dockerfile: docker/Dockerfile }
    command: [serve, --model, ibm-granite/granite-3.1-1b-a400m-instruct, --drain-timeout, "20"]
    volumes: ["models:/models"]
    # The memory budget and the thread count follow these limits.
    mem_limit: 2g
    cpus: 2
    stop_grace_period: 30s

  # Put your own image and command here. Sharing edge0's loopback needs no port and no key.
  lab-job:
    <<: *locked-down
    image: edge0
    pull_policy: never
    network_mode: service:edge0
    depends_on:
      edge0: { condition: service_healthy }
    command: [run, --server, "localhost:50051", "A board reboots under load. What do I check?"]
    healthcheck: { disable: true }

volumes:
  models:
