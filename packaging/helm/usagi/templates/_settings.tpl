{{/* The files whose change restarts the pods. */}}
{{- define "usagi.settings" -}}
{{- $ports := include "usagi.ports" . | fromYaml -}}
usagi.conf: |
  cluster.listen = 25672
  cluster.secret_file = /run/usagi/secret/cluster-secret
  default_pass = $(</run/usagi/secret/password)
  prometheus.tcp.port = 15692
  {{- if not $ports.amqp }}
  listeners.tcp = none
  {{- else }}
  listeners.tcp.default = {{ $ports.amqp }}
  management.tcp.port = {{ $ports.http }}
  {{- end }}
  {{- with $ports.kafka }}
  kafka.listeners.tcp.default = {{ . }}
  {{- end }}
  {{- with get $ports "kafka-tls" }}
  kafka.listeners.ssl.default = {{ . }}
  {{- end }}
  {{- if $ports.amqps }}
  listeners.ssl.default = {{ $ports.amqps }}
  ssl_options.certfile = /run/usagi/tls/tls.crt
  ssl_options.keyfile = /run/usagi/tls/tls.key
  management.ssl.port = {{ $ports.https }}
  management.ssl.certfile = /run/usagi/tls/tls.crt
  management.ssl.keyfile = /run/usagi/tls/tls.key
  {{- end }}
  {{- if .Values.tls.verifyClients }}
  ssl_options.cacertfile = /run/usagi/tls/ca.crt
  ssl_options.verify = verify_peer
  {{- end }}
  {{- if or .Values.definitions .Values.existingDefinitionsSecret }}
  definitions.local.path = /run/usagi/definitions
  definitions.skip_if_unchanged = true
  definitions.keep_default_user = true
  {{- end }}
  cluster_name = {{ include "usagi.name" . }}.{{ .Release.Namespace }}
  include nodes.conf
  include extra.conf
extra.conf: {{ toJson .Values.extraConfig }}
enabled_plugins: "[{{ concat (list "rabbitmq_management" "rabbitmq_prometheus") .Values.plugins | uniq | join "," }}]."
{{- end -}}
