# One node. See docs/containers.md.
#
#   USAGI_PASSWORD=... docker compose -f one-node.yaml up --wait
name: usagi

services:
  usagi:
    build: ../..
    hostname: usagi
    user: "999:999"
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_grace_period: 1m
    environment:
      RABBITMQ_DEFAULT_USER: ${USAGI_USER:-admin}
      RABBITMQ_DEFAULT_PASS: ${USAGI_PASSWORD:?set it to the first user's password}
    ports:
      - ${USAGI_BIND:-127.0.0.1}:5672:5672
      - ${USAGI_BIND:-127.0.0.1}:15672:15672
    volumes:
      - data:/var/lib/usagi
    healthcheck:
      test: [CMD, usagi, ctl, -q, check_running]
      interval: 5s
      start_period: 5m

volumes:
  data:
