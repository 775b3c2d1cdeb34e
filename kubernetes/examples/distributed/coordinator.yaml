apiVersion: v1
kind: Service
metadata:
  name: coordinator
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: mxnet-coordinator
---
# These run the workers' own command. The exporter stays off in a scheduler and a server.
apiVersion: batch/v1
kind: Job
metadata:
  name: coordinator
spec:
  completionMode: Indexed  # for the host name coordinator-0
  completions: 1
  backoffLimit: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: mxnet-coordinator
    spec:
      subdomain: coordinator
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - &role
          name: scheduler
          image: mxnet-trainer:example
          command: [mxnet-exporter, run, --spool, /spool, train.py]
          env:
            - {name: DMLC_ROLE, value: scheduler}
          envFrom:
            - configMapRef: {name: dist-sync}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {cpu: "2", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
        - <<: *role
          name: server
          env:
            - {name: DMLC_ROLE, value: server}
