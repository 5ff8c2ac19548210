{{/* A StatefulSet's name may have 52 characters, and those of the other objects add a word to it. */}}
{{- define "usagi.name" -}}
{{- $name := contains "usagi" .Release.Name | ternary .Release.Name (print .Release.Name "-usagi") -}}
{{- $name = .Values.fullnameOverride | default $name -}}
{{- if not (regexMatch "^[a-z][-a-z0-9]{0,45}$" $name) -}}
{{- fail (printf "the name %q must begin with a letter, and have no dot and at most 46 characters: set fullnameOverride" $name) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{/* What follows a pod's name in its address. The resolver's search path adds the cluster's domain. */}}
{{- define "usagi.domain" -}}
{{ include "usagi.name" . }}-nodes.{{ .Release.Namespace }}.svc
{{- end -}}

{{- define "usagi.secret" -}}
{{ .Values.auth.existingSecret | default (include "usagi.name" .) }}
{{- end -}}

{{- define "usagi.labels" -}}
app.kubernetes.io/name: usagi
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* The labels of the nodes' pods, which those of the hook lack. */}}
{{- define "usagi.selector" -}}
{{ include "usagi.labels" . }}
app.kubernetes.io/component: node
{{- end -}}

{{/* The ports of clients, by name. */}}
{{- define "usagi.ports" -}}
{{- if or (not .Values.tls.existingSecret) .Values.tls.allowPlain }}
amqp: 5672
http: 15672
{{- if .Values.kafka.enabled }}
kafka: 9092
{{- end }}
{{- end }}
{{- if .Values.tls.existingSecret }}
amqps: 5671
https: 15671
{{- if .Values.kafka.enabled }}
kafka-tls: 9093
{{- end }}
{{- end }}
{{- end -}}

{{/* What all pods have in common. */}}
{{- define "usagi.pod" -}}
automountServiceAccountToken: false
# A service named usagi or rabbitmq would set variables that may be taken for the node's own.
enableServiceLinks: false
securityContext: {{ toJson .Values.podSecurityContext }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
{{- with .Values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end -}}

{{/* What all containers have in common. */}}
{{- define "usagi.container" -}}
{{- $advice := "build usagi's Dockerfile, push it to a registry of yours, and set image.repository and image.tag" -}}
image: "{{ required $advice .Values.image.repository }}:{{ required $advice .Values.image.tag }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
{{- end -}}
