{{- if .Values.job.enabled }}
{{- $job := .Values.job }}
{{- $prefix := include "mxnet.prefix" . }}
{{- $distributed := gt (int $job.workers) 1 }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $prefix }}train
spec:
  {{- if $distributed }}
  completionMode: Indexed
  completions: {{ $job.workers }}
  parallelism: {{ $job.workers }}
  backoffLimit: 0  # a kvstore cannot take a worker back
  {{- else }}
  backoffLimit: 2
  {{- end }}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: mxnet-training
      {{- with $job.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      restartPolicy: Never
      {{- if not (hasKey $job.podSpec "terminationGracePeriodSeconds") }}
      # Longer than the sidecar's --linger, which in turn is longer than the scrape interval.
      terminationGracePeriodSeconds: 45
      {{- end }}
      {{- include "mxnet.pod" $job | nindent 6 }}
      initContainers:
        {{- if $job.inject }}
        {{- include "mxnet.injector" . | nindent 8 }}
        {{- end }}
        {{- if $distributed }}
        - name: wait-for-scheduler
          command: [sh, -c, 'until getent hosts "$DMLC_PS_ROOT_URI"; do sleep 1; done']
          envFrom:
            - configMapRef: {name: {{ $prefix }}dist-sync}
          {{- include "mxnet.exporterContainer" . | nindent 10 }}
        {{- end }}
        # A native sidecar, from Kubernetes 1.29 on: it is stopped when the trainer ends, so the Job completes.
        {{- include "mxnet.sidecar" (list . "35s" true) | nindent 8 }}
      containers:
        - name: trainer
          {{- $worker := deepCopy $job }}
          {{- if $distributed }}
          {{- $_ := set $worker "env" (prepend $job.env (dict "name" "DMLC_ROLE" "value" "worker")) }}
          envFrom:
            - configMapRef: {name: {{ $prefix }}dist-sync}
          {{- end }}
          {{- include "mxnet.watchedContainer" (list . $worker (list "--spool" "/spool") (list (dict "name" "spool" "mountPath" "/spool"))) | nindent 10 }}
      # Exceeding the spool's limit evicts the pod. Allow spool_limit (64MB) for each process.
      {{- include "mxnet.volumes" (list . $job (list (dict "name" "spool" "emptyDir" (dict "sizeLimit" "512Mi")))) | nindent 6 }}
{{- end }}
