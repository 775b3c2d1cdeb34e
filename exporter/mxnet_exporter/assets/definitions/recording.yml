# assets/rules.py explains the @names, `while` and `by`.
# Operator times are divided by the time recorded, so they are right after a pause in the recording.
# Nothing here reads the operators' histograms, which a large fleet may drop.
- record: rank:mxnet:info
  expr: group by (@rank) (mxnet_training_state{state="running"})
  while: always
# A Pushgateway keeps serving what was last pushed.
- record: rank:mxnet:running
  expr: |
    group by (@rank) (mxnet_training_state{state="running"} == 1)
    unless @same mxnet_exporter_window_age_seconds > @threshold(stale_seconds)
    unless @same time() - push_time_seconds > @threshold(stale_seconds)
  while: always
# A rank that a process gave up for its kvstore's, and that no other one on that target has taken.
- record: rank:mxnet:given_up
  expr: |
    label_replace(group by (@address, former_rank) (mxnet_exporter_former_rank_info), "rank", "$1", "former_rank", "(.*)")
    unless on (@process) mxnet_training_state
- record: rank:mxnet_recorded:rate2m
  expr: sum by (@rank) (rate(mxnet_exporter_recorded_seconds_total[2m])) > 0
- record: operator:mxnet_seconds:rate2m
  expr: "@true_rate(mxnet_operator_seconds_total; operator, kind)"
- record: operator:mxnet_calls:rate2m
  expr: "@true_rate(mxnet_operator_calls_total; operator, kind)"
- record: operator:mxnet_call_seconds:mean2m
  expr: operator:mxnet_seconds:rate2m{kind="compute"} / (operator:mxnet_calls:rate2m > 0)
- record: kind:mxnet_seconds:rate2m
  expr: sum by (@rank, kind) (operator:mxnet_seconds:rate2m)
- record: direction:mxnet_copy_seconds:rate2m
  expr: "@true_rate(mxnet_copy_seconds_total; direction)"
- record: phase:mxnet_steps:rate2m
  expr: sum by (@rank, phase) (rate(mxnet_step_duration_seconds_count[2m]))
- record: rank:mxnet_data_wait:ratio2m
  expr: |
    sum by (@rank) (rate(mxnet_data_wait_seconds_total[2m]))
    / (sum by (@rank) (rate(mxnet_step_duration_seconds_sum[2m])) > 0)
- record: rank:mxnet_cpu:ratio2m
  expr: |
    sum by (@rank) (rate(mxnet_process_cpu_seconds_total[2m]) + rate(mxnet_worker_cpu_seconds_total[2m]))
    / max by (@rank) (mxnet_process_cpu_limit_cores)
- record: rank:mxnet_traced:ratio2m
  expr: |
    clamp_max(
      sum by (@rank) (rate(mxnet_exporter_traced_calls_total[2m]))
      / (sum by (@rank) (operator:mxnet_calls:rate2m) > 0),
      1
    )

# Over all of a server's workers, and only with enough requests to have a 99th percentile.
- record: model:mxnet_inference_seconds:p99_5m
  expr: |
    histogram_quantile(0.99, sum by (@target, model, le) (
      rate(mxnet_inference_duration_seconds_bucket[5m])
      and @same mxnet_serving == 1
      and on (@process) rank:mxnet:running
    )) > 0
    and sum by (@target, model) (increase(mxnet_inference_duration_seconds_count[5m])) >= 100
  while: always

# Only while it trains: a validation on one rank is no straggling.
- record: rank:mxnet_training_steps:rate2m
  expr: |
    sum by (@rank) (phase:mxnet_steps:rate2m{phase!="validation"} > 0)
    unless @same rate(mxnet_step_duration_seconds_sum{phase="validation"}[2m]) > 0.2
- record: kind:mxnet_seconds:per_step2m
  expr: kind:mxnet_seconds:rate2m / @same group_left () rank:mxnet_training_steps:rate2m
  while: running
- record: operator:mxnet_seconds:per_step2m
  expr: operator:mxnet_seconds:rate2m{kind="compute"} / @same group_left () rank:mxnet_training_steps:rate2m
  while: running
# Processes that share a rank are separate jobs under one label, and are not compared.
- record: training_job:mxnet_ranks:count
  expr: |
    count by (@job) (kind:mxnet_seconds:per_step2m{kind="compute"}) > 1
    unless on (@job) count by (@job, rank) (kind:mxnet_seconds:per_step2m{kind="compute"}) > 1
- record: rank:mxnet_compute:ratio_to_others2m
  expr: |
    sum without (kind) (
      kind:mxnet_seconds:per_step2m{kind="compute"}
      * on (@job) group_left () (training_job:mxnet_ranks:count - 1)
      / (
        - kind:mxnet_seconds:per_step2m{kind="compute"}
        + on (@job) group_left () sum by (@job) (kind:mxnet_seconds:per_step2m{kind="compute"})
        > 0
      )
    )
# For each rank, the operator that takes most time per step beyond the job's mean.
- record: operator:mxnet_seconds:excess_per_step2m
  expr: |
    topk by (@rank) (1,
      operator:mxnet_seconds:per_step2m
      - on (@job, operator) group_left () avg by (@job, operator) (operator:mxnet_seconds:per_step2m)
    )

# A GPU that a running rank holds memory on. It may see many more.
- record: gpu:mxnet:in_use
  expr: |
    group by (@rank, gpu, uuid) (
      mxnet_gpu_in_use == 1
      or mxnet_gpu_process_memory_bytes > 0
      or (mxnet_gpu_up{device!=""} and on (@rank, device) mxnet_memory_peak_bytes > 0)
    )
  while: running
# A GPU that a job has seen, and is known not to have used.
- record: gpu:mxnet:unused
  expr: max by (@rank, uuid) (max_over_time(mxnet_gpu_in_use[1h])) == 0
# Of a job that should keep it busy, which a server or a notebook at its prompt need not.
- record: gpu:mxnet_utilization:ratio5m
  expr: |
    rate(mxnet_gpu_busy_seconds_total[5m]) / (rate(mxnet_gpu_observed_seconds_total[5m]) > 0)
    and @gpu_in_use
    unless @same (mxnet_serving == 1 or max_over_time(mxnet_idle[5m]) == 1)
  while: running
  by: "@gpu"
# The lowest of the recent peaks: a leak raises it, a large batch now and then does not.
- record: device:mxnet_memory_peak_bytes:min10m
  expr: max by (@rank, device) (min_over_time(mxnet_memory_peak_bytes[10m]))
# Only steady growth: each half hour has at least a third as much as the other.
- record: device:mxnet_memory_growth_bytes:rate1h
  expr: |
    deriv(device:mxnet_memory_peak_bytes:min10m[1h]) > 0
    and 3 * (device:mxnet_memory_peak_bytes:min10m - device:mxnet_memory_peak_bytes:min10m offset 30m)
      > device:mxnet_memory_peak_bytes:min10m offset 30m - device:mxnet_memory_peak_bytes:min10m offset 1h
    and 3 * (device:mxnet_memory_peak_bytes:min10m offset 30m - device:mxnet_memory_peak_bytes:min10m offset 1h)
      > device:mxnet_memory_peak_bytes:min10m - device:mxnet_memory_peak_bytes:min10m offset 30m
    unless @same changes(mxnet_exporter_run_start_timestamp_seconds[70m]) > 0
- record: device:mxnet_memory_exhaustion:seconds
  expr: |
    clamp_min(
      max by (@rank, device) (mxnet_gpu_memory_total_bytes) - on (@rank, device) device:mxnet_memory_peak_bytes:min10m,
      0
    )
    / on (@rank, device) device:mxnet_memory_growth_bytes:rate1h
