{{/* Those that take a list are given the root context and then the values of `job` or `serving`. */}}

{{- define "mxnet.prefix" -}}
{{- if kindIs "invalid" .Values.namePrefix }}{{ .Release.Name | trunc 40 | trimSuffix "-" }}-{{ else }}{{ .Values.namePrefix }}{{ end }}
{{- end }}

{{/* A list of words, in which YAML may have taken some for numbers. */}}
{{- define "mxnet.words" -}}
{{- range . }}{{ if not (or (kindIs "string" .) (regexMatch `^-?[0-9]+$` (toJson .))) }}{{ fail (printf "YAML has read a word of a command as %s. Put it in quotes." (toJson .)) }}{{ end }}{{ end -}}
[{{ range $index, $word := . }}{{ if $index }}, {{ end }}{{ toJson (ternary $word (toJson $word) (kindIs "string" $word)) }}{{ end }}]
{{- end }}

{{- define "mxnet.pod" -}}
{{- $defaults := dict "automountServiceAccountToken" false "securityContext" (dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault")) -}}
{{ toYaml (mustMergeOverwrite $defaults (deepCopy .podSpec)) }}
{{- end }}

{{- define "mxnet.exporterContainer" -}}
image: {{ .Values.exporter.image | quote }}
resources: {{- toYaml .Values.exporter.resources | nindent 2 }}
securityContext:
  runAsUser: 65532
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "mxnet.injector" -}}
- name: inject-exporter
  command: [cp, -R, /opt/bundle/., /mxnet-exporter]
  {{- include "mxnet.exporterContainer" . | nindent 2 }}
  volumeMounts:
    - {name: mxnet-exporter, mountPath: /mxnet-exporter}
{{- end }}

{{/* After the root context come its linger, and whether the pod's readiness may depend on it. */}}
{{- define "mxnet.sidecar" -}}
{{- $root := index . 0 }}{{ $tls := $root.Values.exporter.tls.secretName -}}
- name: exporter
  restartPolicy: Always
  command: [mxnet-exporter]
  {{- $flags := list "sidecar" "--spool" "/spool" "--host" "0.0.0.0" "--linger" (index . 1) }}
  {{- if $tls }}{{ $flags = concat $flags (list "--web-config" "/exporter-tls/web.yml") }}{{ end }}
  args: {{ include "mxnet.words" (concat $flags $root.Values.exporter.sidecarFlags) }}
  ports:
    - {name: metrics, containerPort: 10042}
  # A connection passes with TLS and client certificates too. A startup probe would make the trainer wait.
  livenessProbe:
    tcpSocket: {port: metrics}
    initialDelaySeconds: 15
    periodSeconds: 20
    timeoutSeconds: 5
  {{- if index . 2 }}
  readinessProbe:
    tcpSocket: {port: metrics}
    periodSeconds: 10
    timeoutSeconds: 5
  {{- end }}
  {{- include "mxnet.exporterContainer" $root | nindent 2 }}
  volumeMounts:
    - {name: spool, mountPath: /spool}
    {{- if $tls }}
    - {name: exporter-tls, mountPath: /exporter-tls, readOnly: true}
    {{- end }}
{{- end }}

{{/* The container that runs under `watch`. Its third argument holds the flags, and its fourth our own mounts. */}}
{{- define "mxnet.watchedContainer" -}}
{{- $root := index . 0 }}{{ $workload := index . 1 -}}
{{- $program := ternary "/mxnet-exporter/mxnet-exporter" "mxnet-exporter" $workload.inject -}}
{{- $mounts := index . 3 -}}
{{- if $workload.inject }}{{ $mounts = append $mounts (dict "name" "mxnet-exporter" "mountPath" "/mxnet-exporter") }}{{ end -}}
image: {{ $workload.image | quote }}
command: {{ include "mxnet.words" (concat (list $program "watch") (index . 2) $root.Values.exporter.watchFlags (list "--") $workload.command) }}
args: {{ include "mxnet.words" $workload.args }}
{{- with $workload.env }}
env: {{- toYaml . | nindent 2 }}
{{- end }}
resources: {{- toYaml $workload.resources | nindent 2 }}
securityContext: {{- toYaml $workload.securityContext | nindent 2 }}
{{- with concat $mounts $workload.volumeMounts }}
volumeMounts: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* Its third argument holds further volumes of ours. */}}
{{- define "mxnet.volumes" -}}
{{- $root := index . 0 }}{{ $workload := index . 1 }}{{ $volumes := index . 2 -}}
{{- if $workload.inject }}{{ $volumes = append $volumes (dict "name" "mxnet-exporter" "emptyDir" dict) }}{{ end -}}
{{- with $root.Values.exporter.tls.secretName }}
{{- $config := dict "name" (printf "%sweb-config" (include "mxnet.prefix" $root)) }}
{{- $sources := list (dict "secret" (dict "name" .)) (dict "configMap" $config) }}
{{- $volumes = append $volumes (dict "name" "exporter-tls" "projected" (dict "sources" $sources)) }}
{{- end -}}
volumes: {{- toYaml (concat $volumes $workload.volumes) | nindent 2 }}
{{- end }}
