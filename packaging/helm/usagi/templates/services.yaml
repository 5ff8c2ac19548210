apiVersion: v1
kind: Service
metadata:
  name: {{ include "usagi.name" . }}
  labels: {{- include "usagi.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  {{- with .Values.service.loadBalancerSourceRanges }}
  loadBalancerSourceRanges: {{ toJson . }}
  {{- end }}
  selector: {{- include "usagi.selector" . | nindent 4 }}
  ports:
    {{- range $name, $port := include "usagi.ports" . | fromYaml }}
    - {name: {{ $name }}, port: {{ $port }}, targetPort: {{ $name }}}
    {{- end }}
---
# The pods' own names. The metrics, which need no login, are only here, where no load balancer leads.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "usagi.name" . }}-nodes
  labels: {{- include "usagi.selector" . | nindent 4 }}
spec:
  clusterIP: None
  # No node is ready before it has found the others.
  publishNotReadyAddresses: true
  selector: {{- include "usagi.selector" . | nindent 4 }}
  ports:
    - {name: cluster, port: 25672, targetPort: cluster}
    - {name: prometheus, port: 15692, targetPort: prometheus}
