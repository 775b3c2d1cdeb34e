# Each worker's rank label is its JOB_COMPLETION_INDEX.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 0  # dist_sync cannot take a worker back
  template:
    spec:
      initContainers:
        - name: wait-for-scheduler
          image: mxnet-trainer:example
          command: [sh, -c, 'until getent hosts "$DMLC_PS_ROOT_URI"; do sleep 1; done']
          envFrom:
            - configMapRef: {name: dist-sync}
          resources:
            limits: {cpu: 100m, memory: 32Mi}
          securityContext:
            runAsUser: 1000
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      containers:
        - name: trainer
          args: [--epochs, "500", --kvstore, dist_sync]
          env:
            - {name: DMLC_ROLE, value: worker}
          envFrom:
            - configMapRef: {name: dist-sync}
