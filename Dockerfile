FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o /usagi ./cmd/usagi

# Debian, since scripts and Dockerfiles that were written for RabbitMQ's image expect bash and apt.
FROM debian:trixie-slim
RUN apt-get update && apt-get install -y --no-install-recommends busybox ca-certificates netcat-openbsd tzdata && rm -rf /var/lib/apt/lists/*
COPY --from=build /usagi /usr/bin/usagi
COPY packaging/image /usr/share/usagi/image
RUN sh /usr/share/usagi/image/install
ENV HOME=/var/lib/rabbitmq
# /var/lib/rabbitmq is not declared, so that a mount there is known to be the user's.
VOLUME /var/lib/usagi
EXPOSE 5672 15672 15692
HEALTHCHECK --interval=10s CMD ["usagi", "ctl", "-q", "check_running"]
CMD ["rabbitmq-server"]
