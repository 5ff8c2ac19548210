name: usagi-rabbitmq
version: ${VERSION}
arch: all
section: net
maintainer: The usagi project
description: |
  usagi under RabbitMQ's names
  The commands rabbitmq-server, rabbitmqctl, rabbitmqadmin and the others, the
  service rabbitmq-server, and configuration in /etc/rabbitmq.
conflicts: [rabbitmq-server]
umask: 0o022
contents:
  - {src: ../bin/usagi, dst: /usr/sbin/rabbitmq-server, type: symlink}
  - {src: ../bin/usagi, dst: /usr/sbin/rabbitmqctl, type: symlink}
  - {src: ../bin/usagi, dst: /usr/sbin/rabbitmq-diagnostics, type: symlink}
  - {src: ../bin/usagi, dst: /usr/sbin/rabbitmq-plugins, type: symlink}
  - {src: ../bin/usagi, dst: /usr/sbin/rabbitmq-queues, type: symlink}
  - {src: ../bin/usagi, dst: /usr/sbin/rabbitmq-upgrade, type: symlink}
  - {src: ../bin/usagi, dst: /usr/bin/rabbitmqadmin, type: symlink}
  # Units and wrappers that start the node as another user call these, where RabbitMQ has its scripts.
  - {src: ../../../bin/usagi, dst: /usr/lib/rabbitmq/bin/rabbitmq-server, type: symlink}
  - {src: ../../../bin/usagi, dst: /usr/lib/rabbitmq/bin/rabbitmqctl, type: symlink}
  - {src: ../../../bin/usagi, dst: /usr/lib/rabbitmq/bin/rabbitmq-diagnostics, type: symlink}
  - {src: ../../../bin/usagi, dst: /usr/lib/rabbitmq/bin/rabbitmq-plugins, type: symlink}
  - {src: ../../../bin/usagi, dst: /usr/lib/rabbitmq/bin/rabbitmq-queues, type: symlink}
  - {src: ../../../bin/usagi, dst: /usr/lib/rabbitmq/bin/rabbitmq-upgrade, type: symlink}
  - {src: usagi.service, dst: /usr/lib/systemd/system/rabbitmq-server.service, type: symlink}
  - {src: rabbitmq/unit.conf, dst: /usr/lib/systemd/system/usagi.service.d/rabbitmq.conf}
scripts:
  preinstall: rabbitmq/preinstall
  postinstall: rabbitmq/postinstall
  postremove: service/postremove
overrides:
  deb: {depends: ["usagi (= ${VERSION})"]}
  rpm: {depends: ["usagi = ${VERSION}"]}
