{{- $name := include "usagi.name" . }}
{{- $definitions := .Values.definitions | empty | ternary .Values.existingDefinitionsSecret (print $name "-definitions") }}
{{- $checksum := print (include "usagi.settings" .) (toJson .Values.definitions) | sha256sum }}
{{- $ownPods := dict "matchLabels" (include "usagi.selector" . | fromYaml) }}
{{- $apart := dict "labelSelector" $ownPods "topologyKey" "kubernetes.io/hostname" }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "usagi.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ $name }}-nodes
  # No node is ready by itself.
  podManagementPolicy: Parallel
  selector: {{ toJson $ownPods }}
  template:
    metadata:
      labels: {{ merge (include "usagi.selector" . | fromYaml) .Values.podLabels | toJson }}
      annotations: {{ merge (dict "checksum/settings" $checksum "kubectl.kubernetes.io/default-container" "usagi") .Values.podAnnotations | toJson }}
    spec:
      {{- include "usagi.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: {{ int .Values.terminationGracePeriodSeconds }}
      affinity:
        {{- with .Values.nodeAffinity }}
        nodeAffinity: {{ toJson . }}
        {{- end }}
        podAntiAffinity:
          {{- if eq .Values.antiAffinity "required" }}
          requiredDuringSchedulingIgnoredDuringExecution: [{{ toJson $apart }}]
          {{- else }}
          preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, podAffinityTerm: {{ toJson $apart }}}]
          {{- end }}
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway, labelSelector: {{ toJson $ownPods }}}
      initContainers:
        # A pod that finds the volume of a removed node joins as a new one. This runs once for a pod, so the one that has just
        # been removed, and is about to be deleted, stays out.
        - name: set-aside
          {{- include "usagi.container" . | nindent 10 }}
          command: [sh, -c, 'cd /var/lib/usagi && if [ -e data/removed ]; then mv data "removed-`date +%s`"; fi']
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/usagi}
      containers:
        - name: usagi
          {{- include "usagi.container" . | nindent 10 }}
          command: [usagi, serve]
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: USAGI_CLUSTER_ADVERTISED, value: "$(POD_NAME).{{ include "usagi.domain" . }}"}
            - {name: USAGI_CONFIG, value: /etc/usagi}
            - {name: USAGI_DATA_DIR, value: /var/lib/usagi/data}
            - {name: RABBITMQ_DEFAULT_USER, value: {{ .Values.auth.username | replace "$" "$$" | toJson }}}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            {{- range $name, $port := include "usagi.ports" . | fromYaml }}
            - {name: {{ $name }}, containerPort: {{ $port }}}
            {{- end }}
            - {name: prometheus, containerPort: 15692}
            - {name: cluster, containerPort: 25672}
          # The probes use the node's socket, so no setting of HTTP can break them. A node answers ping while it waits for others.
          startupProbe:
            exec: {command: [usagi, ctl, -q, ping]}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 900
          livenessProbe:
            exec: {command: [usagi, ctl, -q, ping]}
            periodSeconds: 30
            timeoutSeconds: 20
            failureThreshold: 6
          readinessProbe:
            exec: {command: [usagi, ctl, -q, check_running]}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 2
          lifecycle:
            # A rolling update does not look at the pods that it has yet to reach, one of which may be down.
            preStop:
              exec:
                command:
                  - sh
                  - -c
                  - if usagi ctl -q check_running; then usagi ctl await_online_quorum_plus_one -t {{ sub .Values.terminationGracePeriodSeconds 30 }}; fi
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/usagi}
            - {name: settings, mountPath: /etc/usagi, readOnly: true}
            - {name: secret, mountPath: /run/usagi/secret, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.tls.existingSecret }}
            - {name: tls, mountPath: /run/usagi/tls, readOnly: true}
            {{- end }}
            {{- if $definitions }}
            - {name: definitions, mountPath: /run/usagi/definitions, readOnly: true}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: settings, configMap: {name: {{ $name }}}}
        - {name: secret, secret: {secretName: {{ include "usagi.secret" . | quote }}, defaultMode: 0440}}
        - {name: tmp, emptyDir: {}}
        {{- with .Values.tls.existingSecret }}
        - {name: tls, secret: {secretName: {{ quote . }}, defaultMode: 0440}}
        {{- end }}
        {{- with $definitions }}
        - {name: definitions, secret: {secretName: {{ quote . }}, defaultMode: 0440}}
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
  # Kubernetes keeps these when their pods go, as it must: kubectl scale takes no pod out of the cluster.
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.storage.size }}}
