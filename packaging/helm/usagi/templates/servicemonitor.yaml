{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "usagi.name" . }}
  labels: {{ merge (include "usagi.labels" . | fromYaml) .Values.serviceMonitor.labels | toJson }}
spec:
  selector:
    matchLabels: {{- include "usagi.selector" . | nindent 6 }}
  endpoints:
    - port: prometheus
      path: {{ quote .Values.serviceMonitor.path }}
      interval: {{ .Values.serviceMonitor.interval }}
      # A pod's address changes when it is made anew, and its name does not.
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_name], targetLabel: instance}
{{- end }}
