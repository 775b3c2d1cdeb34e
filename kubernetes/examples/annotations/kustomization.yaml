# For a Prometheus that discovers pods by their annotations. Have it copy the pod's Job name to the
# target label training_job: docs/kubernetes.md shows how.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
patches:
  - patch: |
      apiVersion: batch/v1
      kind: Job
      metadata:
        name: train
      spec:
        template:
          metadata:
            annotations:
              prometheus.io/scrape: "true"
              prometheus.io/port: "10042"
              prometheus.io/path: /metrics
