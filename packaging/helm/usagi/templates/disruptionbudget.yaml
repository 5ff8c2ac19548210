{{- /* A lone pod has none, which would keep its machine from ever being drained. */}}
{{- if gt (int .Values.replicas) 1 }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "usagi.name" . }}
  labels: {{- include "usagi.labels" . | nindent 4 }}
spec:
  # However many nodes there are, any two may be most of a shard.
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "usagi.selector" . | nindent 6 }}
{{- end }}
