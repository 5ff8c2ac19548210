name: usagi
version: ${VERSION}
arch: ${ARCH}
section: net
maintainer: The usagi project
description: |
  message broker for RabbitMQ's clients
  It speaks AMQP 0-9-1 and RabbitMQ's management API, and a confirm always
  means that the message is on disk.
umask: 0o022
contents:
  - {src: usagi, dst: /usr/bin/usagi, file_info: {mode: 0o755}}
  - {src: service/usagi.service, dst: /usr/lib/systemd/system/usagi.service}
  - {src: service/usagi.conf, dst: /etc/usagi/usagi.conf, type: config|noreplace}
  - {dst: /etc/usagi, type: dir}
  - {dst: /etc/usagi/conf.d, type: dir}
  - {src: completion.bash, dst: /usr/share/bash-completion/completions/usagi}
  - {src: completion.fish, dst: /usr/share/fish/vendor_completions.d/usagi.fish}
  - {src: completion.zsh, dst: /usr/share/zsh/vendor-completions/_usagi, packager: deb}
  - {src: completion.zsh, dst: /usr/share/zsh/site-functions/_usagi, packager: rpm}
  - {src: monitoring/alerts.yml, dst: /usr/share/usagi/monitoring/alerts.yml}
  - {src: monitoring/dashboard.json, dst: /usr/share/usagi/monitoring/dashboard.json}
  - {src: README.md, dst: /usr/share/doc/usagi/README.md}
  - {src: CHANGELOG.md, dst: /usr/share/doc/usagi/CHANGELOG.md}
  - {src: docs, dst: /usr/share/doc/usagi/docs, type: tree}
  - {src: examples, dst: /usr/share/doc/usagi/examples, type: tree}
scripts:
  preinstall: service/preinstall
  postinstall: service/postinstall
  preremove: service/preremove
  postremove: service/postremove
overrides:
  deb: {depends: [passwd, init-system-helpers]}
  rpm: {depends: [/usr/sbin/useradd]}
