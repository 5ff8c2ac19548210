{{- $name := include "usagi.name" . }}
{{- if not .Values.auth.existingSecret }}
{{- $old := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "usagi.labels" . | nindent 4 }}
  annotations:
    # The volumes outlast the release, and so must this.
    helm.sh/resource-policy: keep
# A tool that renders the chart without asking the cluster would make up others each time.
immutable: true
data:
  password: {{ get $old "password" | default (randAlphaNum 32 | b64enc) | quote }}
  cluster-secret: {{ get $old "cluster-secret" | default (randAlphaNum 64 | b64enc) | quote }}
{{- end }}
{{- with .Values.definitions }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-definitions
  labels: {{- include "usagi.labels" $ | nindent 4 }}
data:
  definitions.json: {{ toJson . | b64enc | quote }}
{{- end }}
