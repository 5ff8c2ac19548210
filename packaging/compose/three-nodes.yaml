# Three nodes on one machine. See docs/containers.md.
#
#   USAGI_PASSWORD=... USAGI_CLUSTER_SECRET=... docker compose -f three-nodes.yaml up --wait
name: usagi-cluster

# No node depends on another, since none is healthy by itself. The root is not read-only, since Compose writes the secret there.
x-node: &node
  build: ../..
  user: "999:999"
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 1m
  environment:
    RABBITMQ_DEFAULT_USER: ${USAGI_USER:-admin}
    RABBITMQ_DEFAULT_PASS: ${USAGI_PASSWORD:?set it to the first user's password}
    USAGI_CLUSTER: ":25672"
    USAGI_CLUSTER_SIZE: "3"
    USAGI_JOIN: usagi-1,usagi-2,usagi-3
    USAGI_CLUSTER_SECRET_FILE: /run/secrets/cluster
  secrets:
    - {source: cluster, uid: "999", gid: "999", mode: 0400}
  healthcheck:
    test: [CMD, usagi, ctl, -q, check_running]
    interval: 5s
    start_period: 5m

# This is here only to stop Compose early, and with a reason, if the variable is missing.
x-required: ${USAGI_CLUSTER_SECRET:?set it to what openssl rand -hex 32 prints, and keep that}

secrets:
  cluster:
    environment: USAGI_CLUSTER_SECRET

services:
  usagi-1:
    <<: *node
    hostname: usagi-1
    ports:
      - ${USAGI_BIND:-127.0.0.1}:5672:5672
      - ${USAGI_BIND:-127.0.0.1}:15672:15672
    volumes:
      - data-1:/var/lib/usagi
  usagi-2:
    <<: *node
    hostname: usagi-2
    ports:
      - ${USAGI_BIND:-127.0.0.1}:5673:5672
      - ${USAGI_BIND:-127.0.0.1}:15673:15672
    volumes:
      - data-2:/var/lib/usagi
  usagi-3:
    <<: *node
    hostname: usagi-3
    ports:
      - ${USAGI_BIND:-127.0.0.1}:5674:5672
      - ${USAGI_BIND:-127.0.0.1}:15674:15672
    volumes:
      - data-3:/var/lib/usagi

volumes:
  data-1:
  data-2:
  data-3:
