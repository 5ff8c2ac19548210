{{- if eq (int .Values.replicas) 2 }}
{{- fail "two nodes both stop when either does: set replicas to 1, or to 3 or more" }}
{{- end }}
{{- if and .Values.tls.verifyClients (or (not .Values.tls.existingSecret) .Values.tls.allowPlain) }}
{{- fail "tls.verifyClients needs tls.existingSecret, and would be void with tls.allowPlain" }}
{{- end }}
{{- if and .Values.definitions .Values.existingDefinitionsSecret }}
{{- fail "set definitions or existingDefinitionsSecret, not both" }}
{{- end }}
{{- $name := include "usagi.name" . }}
{{- $domain := include "usagi.domain" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "usagi.labels" . | nindent 4 }}
data:
  {{- include "usagi.settings" . | nindent 2 }}
  # Only a node without data reads these, so scaling restarts no pod. The service's name adds any pods that kubectl scale has made.
  nodes.conf: |
    cluster.size = {{ .Values.replicas }}
    cluster.join.service = {{ $domain }}
    {{- range until (int .Values.replicas) }}
    cluster.join.{{ . }} = {{ $name }}-{{ . }}.{{ $domain }}
    {{- end }}
