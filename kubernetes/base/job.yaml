# Needs Kubernetes 1.29 or later, for the native sidecar: it is stopped when the trainer ends, so the Job
# completes. Replace both images; the trainer's must have mxnet-exporter installed.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  backoffLimit: 2
  template:
    metadata:
      labels:
        app.kubernetes.io/name: mxnet-training
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      # Longer than the sidecar's --linger, which in turn is longer than the scrape interval.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: exporter
          image: mxnet-exporter:0.1.0
          restartPolicy: Always
          command: [mxnet-exporter]
          args: [sidecar, --spool, /spool, --host, 0.0.0.0, --linger, 35s]
          ports:
            - {name: metrics, containerPort: 10042}
          # No startup probe: the trainer must not wait for its exporter.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            initialDelaySeconds: 15
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {cpu: "1", memory: 256Mi}
          securityContext:
            runAsUser: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: spool, mountPath: /spool}
      containers:
        - name: trainer
          image: mxnet-trainer:example
          command: [mxnet-exporter, run, --spool, /spool, train.py]
          args: [--epochs, "500"]
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {cpu: "4", memory: 2Gi}  # add nvidia.com/gpu here
          securityContext:
            runAsUser: 1000
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: spool, mountPath: /spool}
      volumes:
        - name: spool
          # Exceeding this evicts the pod. Allow spool_limit (64MB) and one fragment for each trainer.
          emptyDir: {sizeLimit: 512Mi}
