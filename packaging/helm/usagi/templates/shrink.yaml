# Takes the pods that are about to be deleted out of the cluster. If it fails, Helm changes nothing. It runs before every
# upgrade, since a rollback, or a tool that only renders the chart, cannot know how many pods there are.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "usagi.name" . }}-shrink
  labels: {{- include "usagi.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-upgrade,pre-rollback
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  template:
    metadata:
      labels: {{ merge (dict "app.kubernetes.io/component" "shrink") (include "usagi.labels" . | fromYaml) .Values.podLabels | toJson }}
    spec:
      {{- include "usagi.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: shrink
          {{- include "usagi.container" . | nindent 10 }}
          command:
            - usagi
            - cluster
            - shrink
            - {{ include "usagi.name" . }}-0.{{ include "usagi.domain" . }}:25672
            - "{{ .Values.replicas }}"
            - --cluster-secret-file=/run/usagi/secret/cluster-secret
            - --timeout={{ int .Values.shrinkTimeoutSeconds }}s
          resources:
            requests: {cpu: 10m, memory: 128Mi}
            limits: {memory: 128Mi}
          volumeMounts:
            - {name: secret, mountPath: /run/usagi/secret, readOnly: true}
      volumes:
        - name: secret
          secret:
            secretName: {{ include "usagi.secret" . | quote }}
            items: [{key: cluster-secret, path: cluster-secret}]
            defaultMode: 0440
            # Argo CD runs this hook before the first install too.
            optional: true
