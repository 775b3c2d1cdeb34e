apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: mxnet-exporter
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: mxnet-training
  podMetricsEndpoints:
    - port: metrics
      interval: 15s
      relabelings:
        - sourceLabels: [__meta_kubernetes_namespace, __meta_kubernetes_pod_label_batch_kubernetes_io_job_name]
          separator: /
          targetLabel: training_job
