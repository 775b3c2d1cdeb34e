# A trainer is (job, instance, rank). Operator times are divided by the time recorded, so they are right
# in light mode too, and nothing here reads the histograms, which are sampled.
groups:
  - name: mxnet.recording
    rules:
      # One series for each trainer, with training_job falling back to job.
      - record: rank:mxnet:info
        expr: |
          group by (job, instance, rank, training_job) (
            mxnet_training_state{state="running", training_job!=""}
            or label_replace(mxnet_training_state{state="running", training_job=""}, "training_job", "$1", "job", "(.*)")
          )
      # The same, while it runs and its data is fresh. A Pushgateway keeps serving what was last pushed.
      - record: rank:mxnet:running
        expr: |
          rank:mxnet:info
          and on (job, instance, rank) mxnet_training_state{state="running"} == 1
          unless on (job, instance, rank) mxnet_exporter_window_age_seconds > scalar(mxnet:threshold:stale_seconds)
          unless on (job, instance, rank) time() - push_time_seconds > scalar(mxnet:threshold:stale_seconds)
      - record: rank:mxnet_recorded:rate2m
        expr: sum by (job, instance, rank) (rate(mxnet_exporter_recorded_seconds_total[2m])) > 0
      - record: operator:mxnet_seconds:rate2m
        expr: |
          sum by (job, instance, rank, operator, kind) (rate(mxnet_operator_seconds_total[2m]))
          / on (job, instance, rank) group_left () rank:mxnet_recorded:rate2m
      - record: operator:mxnet_calls:rate2m
        expr: |
          sum by (job, instance, rank, operator, kind) (rate(mxnet_operator_calls_total[2m]))
          / on (job, instance, rank) group_left () rank:mxnet_recorded:rate2m
      - record: operator:mxnet_call_seconds:mean2m
        expr: operator:mxnet_seconds:rate2m{kind="compute"} / (operator:mxnet_calls:rate2m > 0)
      - record: kind:mxnet_seconds:rate2m
        expr: sum by (job, instance, rank, kind) (operator:mxnet_seconds:rate2m)
      - record: direction:mxnet_copy_seconds:rate2m
        expr: |
          sum by (job, instance, rank, direction) (rate(mxnet_copy_seconds_total[2m]))
          / on (job, instance, rank) group_left () rank:mxnet_recorded:rate2m
      - record: phase:mxnet_steps:rate2m
        expr: sum by (job, instance, rank, phase) (rate(mxnet_step_duration_seconds_count[2m]))
      - record: rank:mxnet_data_wait:ratio2m
        expr: |
          sum by (job, instance, rank) (rate(mxnet_data_wait_seconds_total[2m]))
          / (sum by (job, instance, rank) (rate(mxnet_step_duration_seconds_sum[2m])) > 0)
      - record: rank:mxnet_cpu:ratio2m
        expr: |
          sum by (job, instance, rank) (rate(mxnet_process_cpu_seconds_total[2m]) + rate(mxnet_worker_cpu_seconds_total[2m]))
          / max by (job, instance, rank) (mxnet_process_cpu_limit_cores)
      - record: rank:mxnet_traced:ratio2m
        expr: |
          sum by (job, instance, rank) (rate(mxnet_exporter_traced_calls_total[2m]))
          / (sum by (job, instance, rank) (rate(mxnet_operator_calls_total[2m])) > 0)

      # Over all of a server's workers, and only with enough requests to have a 99th percentile.
      - record: model:mxnet_inference_seconds:p99_5m
        expr: |
          histogram_quantile(0.99, sum by (job, instance, training_job, model, le) (
            rate(mxnet_inference_duration_seconds_bucket[5m])
            * on (job, instance, rank) group_left (training_job) (rank:mxnet:running and on (job, instance, rank) mxnet_serving == 1)
          )) > 0
          and on (job, instance, model) sum by (job, instance, model) (increase(mxnet_inference_duration_seconds_count[5m])) >= 100

      # Only while it trains: a validation on one rank is no straggling.
      - record: rank:mxnet_training_steps:rate2m
        expr: |
          sum by (job, instance, rank) (phase:mxnet_steps:rate2m{phase!="validation"} > 0)
          unless on (job, instance, rank) rate(mxnet_step_duration_seconds_sum{phase="validation"}[2m]) > 0.2
      - record: kind:mxnet_seconds:per_step2m
        expr: |
          kind:mxnet_seconds:rate2m
          / on (job, instance, rank) group_left () rank:mxnet_training_steps:rate2m
          * on (job, instance, rank) group_left (training_job) rank:mxnet:running
      # Trainers that share a rank are separate jobs under one label, and are not compared.
      - record: training_job:mxnet_ranks:count
        expr: |
          count by (training_job) (kind:mxnet_seconds:per_step2m{kind="compute"}) > 1
          unless on (training_job) count by (training_job, rank) (kind:mxnet_seconds:per_step2m{kind="compute"}) > 1
      - record: rank:mxnet_compute:ratio_to_others2m
        expr: |
          sum without (kind) (
            kind:mxnet_seconds:per_step2m{kind="compute"}
            * on (training_job) group_left () (training_job:mxnet_ranks:count - 1)
            / (
              - kind:mxnet_seconds:per_step2m{kind="compute"}
              + on (training_job) group_left () sum by (training_job) (kind:mxnet_seconds:per_step2m{kind="compute"})
              > 0
            )
          )
      # For each rank, the operator that takes most time per step beyond the job's mean.
      - record: operator:mxnet_seconds:excess_per_step2m
        expr: |
          topk by (job, instance, rank) (1,
            (
              operator:mxnet_seconds:rate2m{kind="compute"}
              / on (job, instance, rank) group_left () rank:mxnet_training_steps:rate2m
              * on (job, instance, rank) group_left (training_job) rank:mxnet:running
            )
            - on (training_job, operator) group_left () avg by (training_job, operator) (
              operator:mxnet_seconds:rate2m{kind="compute"}
              / on (job, instance, rank) group_left () rank:mxnet_training_steps:rate2m
              * on (job, instance, rank) group_left (training_job) rank:mxnet:running
            )
          )

      # A GPU that a running trainer holds memory on. It may see many more.
      - record: gpu:mxnet:in_use
        expr: |
          group by (job, instance, rank, gpu, uuid) (
            mxnet_gpu_in_use == 1
            or mxnet_gpu_process_memory_bytes > 0
            or (mxnet_gpu_up{device!=""} and on (job, instance, rank, device) mxnet_memory_peak_bytes > 0)
          )
          * on (job, instance, rank) group_left (training_job) rank:mxnet:running
      # A GPU that a job has seen, and is known not to have used.
      - record: gpu:mxnet:unused
        expr: max by (job, instance, rank, uuid) (max_over_time(mxnet_gpu_in_use[1h])) == 0
      # Of a job that should keep it busy, which a server or a notebook at its prompt need not.
      - record: gpu:mxnet_utilization:ratio5m
        expr: |
          max by (training_job, uuid) (
            rate(mxnet_gpu_busy_seconds_total[5m]) / (rate(mxnet_gpu_observed_seconds_total[5m]) > 0)
            * on (job, instance, rank, uuid) group_left (training_job) gpu:mxnet:in_use
            unless on (job, instance, rank) (mxnet_serving == 1 or max_over_time(mxnet_idle[5m]) == 1)
          )
      # The lowest of the recent peaks: a leak raises it, a large batch now and then does not.
      - record: device:mxnet_memory_peak_bytes:min10m
        expr: max by (job, instance, rank, device) (min_over_time(mxnet_memory_peak_bytes[10m]))
      # Only steady growth: each half hour has at least a third as much as the other.
      - record: device:mxnet_memory_growth_bytes:rate1h
        expr: |
          deriv(device:mxnet_memory_peak_bytes:min10m[1h]) > 0
          and 3 * (device:mxnet_memory_peak_bytes:min10m - device:mxnet_memory_peak_bytes:min10m offset 30m)
            > device:mxnet_memory_peak_bytes:min10m offset 30m - device:mxnet_memory_peak_bytes:min10m offset 1h
          and 3 * (device:mxnet_memory_peak_bytes:min10m offset 30m - device:mxnet_memory_peak_bytes:min10m offset 1h)
            > device:mxnet_memory_peak_bytes:min10m - device:mxnet_memory_peak_bytes:min10m offset 30m
          unless on (job, instance, rank) changes(mxnet_exporter_run_start_timestamp_seconds[70m]) > 0
      - record: device:mxnet_memory_exhaustion:seconds
        expr: |
          clamp_min(max by (job, instance, rank, device) (mxnet_gpu_memory_total_bytes) - device:mxnet_memory_peak_bytes:min10m, 0)
          / device:mxnet_memory_growth_bytes:rate1h
