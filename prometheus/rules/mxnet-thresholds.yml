# Every threshold of the alerts. Change the number in vector(); nothing else needs editing.
groups:
  - name: mxnet.thresholds
    rules:
      # Mean time per call against the hour before, for the PromQL rule. Half of 10x, so that noise
      # and the ramp of a rate cannot hide a true 10x. The exporter's own factor is its slowdown_factor.
      - record: mxnet:threshold:operator_mean_ratio
        expr: vector(5)
      # That rule ignores operators with a smaller share of the compute time.
      - record: mxnet:threshold:operator_share
        expr: vector(0.05)
      # A model's p99 against the hour before, and the p99 under which it never alerts. With a ratio of 0,
      # the seconds are a plain latency objective.
      - record: mxnet:threshold:inference_ratio
        expr: vector(3)
      - record: mxnet:threshold:inference_seconds
        expr: vector(0.05)
      # Time in CPU-GPU copies over time in compute.
      - record: mxnet:threshold:copy_to_compute_ratio
        expr: vector(1)
      # Share of its time that the loop waits for data.
      - record: mxnet:threshold:data_wait_ratio
        expr: vector(0.3)
      # Share of the allowed cores in use.
      - record: mxnet:threshold:cpu_ratio
        expr: vector(0.9)
      # Mean utilization under which a GPU counts as underused.
      - record: mxnet:threshold:gpu_utilization_ratio
        expr: vector(0.3)
      # Gap in utilization between a job's busiest and idlest GPU.
      - record: mxnet:threshold:gpu_imbalance_ratio
        expr: vector(0.3)
      # Share of a GPU's memory in use. Over what MXNet's pool fills by itself.
      - record: mxnet:threshold:gpu_memory_ratio
        expr: vector(0.97)
      # Share of the time that a GPU is slowed by heat or its hardware.
      - record: mxnet:threshold:throttled_ratio
        expr: vector(0.5)
      # Growth of memory in half an hour, kept up for an hour.
      - record: mxnet:threshold:memory_growth_ratio
        expr: vector(0.05)
      # Growing GPU memory pages when it will run out within this time.
      - record: mxnet:threshold:exhaustion_seconds
        expr: vector(21600)
      # A rank's compute time per step over the mean of the other ranks.
      - record: mxnet:threshold:straggler_ratio
        expr: vector(1.5)
      # Time from the exporter's start to the first operator call.
      - record: mxnet:threshold:start_seconds
        expr: vector(900)
      # Age of the newest data from a trainer.
      - record: mxnet:threshold:stale_seconds
        expr: vector(60)
      # How long an XID error keeps its alert firing; at most an hour past the job's end.
      - record: mxnet:threshold:xid_seconds
        expr: vector(3600)
