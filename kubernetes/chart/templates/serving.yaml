{{- if .Values.serving.enabled }}
{{- $serving := .Values.serving }}
{{- $name := printf "%sserve" (include "mxnet.prefix" .) }}
{{- $labels := dict "app.kubernetes.io/name" "mxnet-serving" "app.kubernetes.io/instance" $name }}
{{- $flags := list "--host" "0.0.0.0" }}
{{- $mounts := list }}
{{- $volumes := list }}
{{- if $serving.sidecar }}
{{- $flags = list "--spool" "/spool" }}
{{- $mounts = list (dict "name" "spool" "mountPath" "/spool") }}
{{- $volumes = list (dict "name" "spool" "emptyDir" dict) }}
{{- else if .Values.exporter.tls.secretName }}
{{- $flags = concat $flags (list "--web-config" "/exporter-tls/web.yml") }}
{{- $mounts = list (dict "name" "exporter-tls" "mountPath" "/exporter-tls" "readOnly" true) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
spec:
  replicas: {{ $serving.replicas }}
  selector:
    matchLabels: {{- toYaml $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- toYaml $labels | nindent 8 }}
      {{- with $serving.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "mxnet.pod" $serving | nindent 6 }}
      {{- if or $serving.inject $serving.sidecar }}
      initContainers:
        {{- if $serving.inject }}{{ include "mxnet.injector" . | nindent 8 }}{{ end }}
        {{- if $serving.sidecar }}{{ include "mxnet.sidecar" (list . "0" false) | nindent 8 }}{{ end }}
      {{- end }}
      containers:
        - name: server
          {{- include "mxnet.watchedContainer" (list . $serving $flags $mounts) | nindent 10 }}
          ports:
            - {name: http, containerPort: {{ $serving.port }}}
            {{- if not $serving.sidecar }}
            - {name: metrics, containerPort: 10042}
            {{- end }}
          # Only the server is probed: its traffic must not depend on the exporter.
          readinessProbe:
            tcpSocket: {port: http}
      {{- include "mxnet.volumes" (list . $serving $volumes) | nindent 6 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
spec:
  selector: {{- toYaml $labels | nindent 4 }}
  ports:
    - {name: http, port: {{ $serving.port }}, targetPort: http}
{{- end }}
