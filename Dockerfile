FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o /usagi ./cmd/usagi

# Alpine rather than nothing, since health checks and start-up scripts expect a shell.
FROM alpine:3
COPY --from=build /usagi /usr/bin/usagi
RUN adduser -S -H -u 999 -h /var/lib/usagi usagi \
 && install -d -o usagi -m 0700 /var/lib/usagi \
 && mkdir -p /etc/usagi/conf.d \
 && for name in rabbitmqctl rabbitmq-diagnostics rabbitmq-plugins; do ln -s usagi "/usr/bin/$name"; done
USER 999
ENV USAGI_DATA_DIR=/var/lib/usagi
VOLUME /var/lib/usagi
EXPOSE 5672 15672
HEALTHCHECK --interval=10s CMD ["usagi", "ctl", "-q", "check_running"]
CMD ["usagi", "serve"]
