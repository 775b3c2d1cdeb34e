# assets/rules.py explains the @names, `while` and `by`. `meaning`, `confirm` and `action` make the alert's runbook.
# Details such as the layer are looked up in the summary: as labels they would fire the alert anew.
slowdowns:
  - alert: MXNetOperatorSlow
    severity: critical
    expr: max by (@rank, operator) (mxnet_operator_slowdown_ratio{pattern="lasting"})
    while: running
    for: 15s
    summary: "{{ $labels.operator }} is @times slower @layer @who"
    meaning: One operator has been far slower than its baseline in step after step.
    confirm: >-
      Open the exporter's live page, and follow the verdict's link to the timeline. It shows a slow step above a
      healthy one.
    action: >-
      Read the verdict on the live page or in the job's log. It names the layer, and says what has changed since the
      job was healthy, such as a dtype. If the new speed is intended, send a POST to the exporter's `/baseline`.

  - alert: MXNetOperatorSpiking
    severity: warning
    expr: max by (@rank, operator) (mxnet_operator_slowdown_ratio{pattern="intermittent"})
    while: running
    for: 15s
    summary: "{{ $labels.operator }} spikes to @times now and then @layer @who"
    meaning: An operator has been far slower than its baseline at least three times, with an input of the usual size.
    confirm: >-
      The live page lists each spike with its step. `mxnet_operator_slow_seconds_total` shows how much time they cost.
    action: >-
      Look for something that happens at those steps, such as a checkpoint or a call of `hybridize()`. On a GPU, try
      `MXNET_CUDNN_AUTOTUNE_DEFAULT=0` and `MXNET_GPU_MEM_POOL_TYPE=Round`.

  - alert: MXNetOperatorLargerInput
    severity: info
    expr: max by (@rank, operator) (mxnet_operator_slowdown_ratio{pattern="larger_input"})
    while: running
    for: 15s
    summary: "{{ $labels.operator }} takes @times as long now and then @layer @who"
    meaning: An operator was slow in some steps because its input was larger in them. That is not a fault.
    confirm: Compare the two shapes in the alert's summary, the large one and the usual one, with your data.
    action: If the time matters, group the batches by length, or clip the longest sequences.

  - alert: MXNetStepSlow
    severity: critical
    expr: max by (@rank) (mxnet_step_slowdown_ratio)
    while: running
    for: 15s
    summary: The whole step is @times slower @place(, in; "slowdown") @who
    meaning: >-
      Steps take at least five times as long as their baseline, and no single operator is to blame. Many operators
      have slowed at once, or one device has, or the time is lost outside the operators.
    confirm: On the Overview dashboard, look at "Step time", and see which part of "Where the time goes" has grown.
    action: >-
      Look at the machine before the model: CPU limits, other processes, a throttled GPU, storage and the network. If
      the new speed is intended, send a POST to the exporter's `/baseline`.

  - alert: MXNetStepDrift
    severity: warning
    expr: max by (@rank) (mxnet_step_drift_ratio)
    while: running
    for: 1m
    summary: The step has become @times slower @place(, in; "drift") @who
    meaning: Steps have stayed about 1.5 to 5 times slower than their baseline, or their input keeps growing.
    confirm: On the Overview dashboard, widen the time range until "Step time" shows the job's start.
    action: >-
      The live page and the job's log say where the step grew, and what has changed. If the new speed is intended,
      send a POST to the exporter's `/baseline`.

  - alert: MXNetOperatorMeanSlow
    severity: warning
    expr: |
      max by (@rank, operator) (
        operator:mxnet_call_seconds:mean2m
        / (quantile_over_time(0.75, operator:mxnet_call_seconds:mean2m[1h] offset 10m) > 0)
        > @threshold(operator_mean_ratio)
        and operator:mxnet_seconds:rate2m / ignoring (operator) group_left () kind:mxnet_seconds:rate2m
        > @threshold(operator_share)
      )
      unless @same (
        rate(mxnet_step_duration_seconds_sum{phase="validation"}[2m]) > 0.2
        or max_over_time(mxnet_serving[70m]) == 1
        or changes(mxnet_exporter_run_start_timestamp_seconds[70m]) > 0
        or changes(mxnet_exporter_baseline_resets_total[70m]) > 0
        or max_over_time(mxnet_operator_slowdown_ratio{pattern="lasting"}[10m])
        or max_over_time(mxnet_step_slowdown_ratio[10m])
        or max_over_time(mxnet_step_drift_ratio[10m])
      )
      unless on (@rank, operator) (
        max_over_time(mxnet_operator_slowdown_ratio[10m])
        or label_replace(max_over_time(mxnet_operator_slowdown_ratio[10m]), "operator", "_backward_$1", "operator", "(.*)")
        or label_replace(max_over_time(mxnet_operator_slowdown_ratio{operator=~"_backward_.*"}[10m]), "operator", "$1", "operator", "_backward_(.*)")
      )
    while: running
    for: 5m
    summary: "{{ $labels.operator }} takes @times as long per call as in the hour before @who"
    meaning: >-
      By the counters alone, an operator's mean call takes far longer than in the hour before, and the exporter has no
      verdict of its own.
    confirm: >-
      Look at "Mean time per call" on the Operators dashboard. The alert clears by itself about 25 minutes into a
      fault, because the fault is then part of the hour before; in a job's first hour it clears sooner. It is silent
      in a server, and for 70 minutes after a restart, a new baseline or a new model.
    action: >-
      Compare the operator's input shapes and dtype with those of an hour ago. If the loop has no Trainer or Module,
      call `mxnet_exporter.step()` in it, so that the exporter can name the layer.

  - alert: MXNetInferenceSlow
    severity: warning
    expr: |
      model:mxnet_inference_seconds:p99_5m > @threshold(inference_seconds)
      and model:mxnet_inference_seconds:p99_5m
        > @threshold(inference_ratio) * quantile_over_time(0.75, model:mxnet_inference_seconds:p99_5m[1h] offset 15m)
      unless on (@address) max_over_time(mxnet_operator_slowdown_ratio{pattern="lasting"}[10m])
    for: 10m
    summary: >-
      The p99 of model {{ $labels.model }} has risen to {{ $value | humanizeDuration }} ({{ $labels.instance }} of
      {{ $labels.training_job }})
    meaning: >-
      A served model's 99th percentile is several times what it was in the hour before, and no single operator is to
      blame. The alert needs at least 100 requests in 5 minutes.
    confirm: On the Serving dashboard, compare "Latency" with "Batch size" and "Busy share".
    action: >-
      If the batches have grown or the workers are nearly always busy, add workers, and set `OMP_NUM_THREADS` so that
      they share the cores. Otherwise look for another process on the device.

  - alert: MXNetStraggler
    severity: warning
    expr: rank:mxnet_compute:ratio_to_others2m > @threshold(straggler_ratio)
    for: 3m
    summary: >-
      Rank {{ $labels.rank }} of {{ $labels.training_job }} computes @times as long per step as the others
      {{- with @lookup(operator:mxnet_seconds:excess_per_step2m) }}, most of all in {{ first . | label "operator" }}{{ end }}
    meaning: One rank computes far longer per step than the others. In synchronous training they all wait for it.
    confirm: >-
      On the Fleet dashboard this rank is highest in "Compute per step", and lowest in "Kvstore wait per step".
    action: >-
      Compare its host with the others. Look for a throttled GPU, a busy neighbour, another `OMP_NUM_THREADS`, or a
      shard with larger samples.

progress:
  - alert: MXNetTrainingHung
    severity: critical
    expr: max by (@rank) (mxnet_diagnosis_active{code="hang"})
    while: running
    for: 2m
    summary: The loop stands still @place(, at; "hang") @who
    meaning: The loop has made no progress for far longer than any of its earlier pauses.
    confirm: The job's log and the live page have the stack of every thread, and those of the loader's workers.
    action: >-
      Find in the stacks what the loop waits for, and restart from a checkpoint if that will never come. If several
      ranks stand still, start with the one that does not wait for a peer.

  - alert: MXNetNoUpdates
    severity: warning
    expr: max by (@rank) (mxnet_diagnosis_active{code="no_update"})
    while: running
    for: 5m
    summary: Training passes go on with no update @place(, at; "no_update") @who
    meaning: The job runs training passes but never updates its weights, so it uses its devices and learns nothing.
    confirm: See whether the loss in the job's own log has become NaN, or has stopped changing.
    action: Look for a test that skips the rest of the step, as for a loss that is NaN, and resume from a checkpoint.

  - alert: MXNetNotFinite
    severity: warning
    expr: max by (@rank) (mxnet_diagnosis_active{code="not_finite"})
    while: running
    for: 1m
    summary: A value stays NaN or infinite @place(, at; "not_finite") @who
    meaning: A scalar that the loop reads again and again is no longer finite. If it is the loss, training has diverged.
    confirm: Look at the line that the alert names, and at the loss in the job's own log.
    action: Stop the job, and resume from a checkpoint from before the alert. Later ones may hold NaN.

  - alert: MXNetTrainingStalled
    severity: critical
    expr: |
      group by (@rank) (rank:mxnet_recorded:rate2m or mxnet_step_duration_seconds_count)
      unless @same (
        rate(mxnet_operator_calls_total{kind!="bookkeeping"}[5m]) > 0
        or rate(mxnet_step_duration_seconds_count[5m]) > 0
        or rate(mxnet_inference_busy_seconds_total[5m]) > 0
        or max_over_time(mxnet_idle[5m]) == 1
      )
    while: running
    for: 5m
    summary: No operator has finished for 10 minutes @who
    meaning: >-
      No operator and no step has finished in 5 minutes. The process is alive, but it is neither waiting for a request
      nor at a prompt.
    confirm: The live page has the stacks, once the pause is longer than any that the job made before.
    action: >-
      The usual causes are a dead DataLoader worker, often because `/dev/shm` is full, and a kvstore that waits for a
      rank that has gone. Mend the cause, and restart from a checkpoint.

  - alert: MXNetTrainingFailed
    severity: critical
    expr: max by (@rank) (max_over_time(mxnet_training_state{state="failed"}[5m])) == 1
    while: always
    summary: Training failed @place(, at; "crash") @who
    meaning: The process ended with an exception or a failing status, or it was killed.
    confirm: >-
      The diagnosis `crash` has the traceback or the signal, and the memory at the end. It is in the log of `watch` or
      of the sidecar, and at the top of the live page and the report.
    action: >-
      Mend the error at the place that the diagnosis names, and resume from a checkpoint. After a sudden kill with
      little memory left, raise the memory limit or lower the batch size.

  - alert: MXNetTrainingNeverStarted
    severity: warning
    expr: |
      max by (@rank) (time() - mxnet_exporter_run_start_timestamp_seconds) > @threshold(start_seconds)
      and @same mxnet_training_state{state="starting"} == 1
      unless @same (mxnet_exporter_source_up{source="profiler"} == 0 or max_over_time(mxnet_idle[15m]) == 1)
    while: known
    for: 1m
    summary: No operator has run in {{ $value | humanizeDuration }} @who
    meaning: The exporter started long ago, but the script has not reached its first operator, and it is not idle.
    confirm: Look for stacks on the live page, or run `py-spy dump` on the process.
    action: >-
      `mx.kv.create('dist_sync')` waits for the scheduler, every server and every worker. Check `DMLC_PS_ROOT_URI` and
      `DMLC_NUM_WORKER`, and in a cluster also `DMLC_USE_KUBERNETES=1`.

efficiency:
  - alert: MXNetCopiesDominate
    severity: info
    expr: |
      sum by (@rank) (direction:mxnet_copy_seconds:rate2m{direction=~".*gpu.*"})
      / @same (kind:mxnet_seconds:rate2m{kind="compute"} > 0)
      > @threshold(copy_to_compute_ratio)
    while: running
    for: 10m
    summary: GPU copies take @times as long as compute @who
    meaning: The job spends longer moving data to and from its GPUs than working on it.
    confirm: On the Devices dashboard, "Copy time" shows the direction, and "Why they move" shows the reason.
    action: >-
      For input, copy each batch once, in its smallest type. For results, call `asnumpy()` less
      often. For gradients, give each GPU a larger batch, and use `kvstore='device'` or `'nccl'`.

  - alert: MXNetDataStarved
    severity: info
    expr: rank:mxnet_data_wait:ratio2m > @threshold(data_wait_ratio)
    while: running
    for: 10m
    summary: The loop waits for data {{ $value | humanizePercentage }} of its time @who
    meaning: Batches come more slowly than the network could take them.
    confirm: The diagnosis `data_wait` on the live page names the line that waits, and says what mending it would gain.
    action: Read the diagnosis `data_wait` on the live page. It names the slow functions, and a cure if one applies.

  - alert: MXNetLoopInefficient
    severity: info
    expr: |
      max by (@rank, code) (
        mxnet_diagnosis_active{code=~"python_time|frequent_sync|network_wait|save_time|gc_time|too_many_threads"}
        or mxnet_diagnosis_active{code=~"dense_gradient|storage_fallback|python_operator|repeated_setup"}
        or mxnet_diagnosis_info{code="dispatch_bound", where!=""}
      )
    while: running
    for: 10m
    summary: "The loop could be faster: {{ $labels.code }} @place(, at; $labels.code) @who"
    meaning: >-
      Something that can be avoided takes a large share of the loop's time, such as Python code, reading results,
      waiting for peers, saving, too many threads, or dense work on sparse data.
    confirm: Look at "Where the time goes" on the Overview dashboard or the live page.
    action: Read the diagnosis on the live page. It has advice where a cure is known to apply.

  - alert: MXNetCpuBound
    severity: info
    expr: rank:mxnet_cpu:ratio2m > @threshold(cpu_ratio) and on (@process) gpu:mxnet:in_use
    while: running
    for: 10m
    summary: A GPU job uses {{ $value | humanizePercentage }} of its CPU limit @who
    meaning: A job that uses a GPU fills the cores that it may use, so the GPU may be waiting for them.
    confirm: On the Devices dashboard, "CPU" shows whether the process or its workers use the cores.
    action: >-
      Raise the CPU limit, call `hybridize(static_alloc=True)` to cut Python's work, and set `OMP_NUM_THREADS=1` for
      the workers.

  - alert: MXNetGpuUnderused
    severity: info
    expr: gpu:mxnet_utilization:ratio5m < @threshold(gpu_utilization_ratio)
    for: 15m
    summary: >-
      GPU {{ $labels.uuid }} is busy only {{ $value | humanizePercentage }} of the time ({{ $labels.training_job }})
    meaning: The job holds memory on this GPU, but gives it little work.
    confirm: Look at "Where the time goes" on the Overview dashboard, to see what the loop does meanwhile.
    action: >-
      Check the wait for data first. Then raise the batch size, hybridize, and remove calls of `asnumpy()` or
      `asscalar()` that wait in every step.

  - alert: MXNetGpusUneven
    severity: info
    expr: |
      max by (@job) (gpu:mxnet_utilization:ratio5m) - min by (@job) (gpu:mxnet_utilization:ratio5m)
      > @threshold(gpu_imbalance_ratio)
    for: 15m
    summary: >-
      GPU {{ with printf "bottomk(1, gpu:mxnet_utilization:ratio5m{training_job=%q, namespace=%q})"
      $labels.training_job $labels.namespace | query }}{{ first . | label "uuid" }}{{ end }}
      is {{ $value | humanizePercentage }} less utilized than the busiest of {{ $labels.training_job }}
    meaning: One of the job's GPUs does far less work than the busiest. The alert is about the whole job, not one pod.
    confirm: Unfold "GPU utilization and memory" on the Devices dashboard.
    action: >-
      Split batches with `split_and_load(even_split=True)`, use `kvstore='device'` or `'nccl'`, and do not compute all
      losses and metrics on one GPU.

hardware:
  - alert: MXNetOutOfMemory
    severity: warning
    expr: max by (@rank) (mxnet_diagnosis_active{code="out_of_memory"})
    while: known
    summary: >-
      Out of memory on {{ with @diagnosis("out_of_memory") }}{{ first . | label "where" }}{{ else }}a GPU{{ end }} @who
    meaning: An allocation on a GPU failed in the last 10 minutes. The job may have caught the error.
    confirm: >-
      The job's log and the live page say how much MXNet's arrays, its pool and other processes held, and name the
      largest layers.
    action: >-
      If another process holds the memory, move it. If the arrays grew step by step, look for a list that keeps them.
      Otherwise lower the batch size.

  - alert: MXNetGpuMemoryNearlyFull
    severity: warning
    expr: mxnet_gpu_memory_peak_bytes / mxnet_gpu_memory_total_bytes > @threshold(gpu_memory_ratio) and @gpu_in_use
    while: running
    by: "@gpu"
    for: 5m
    summary: >-
      GPU {{ $labels.uuid }} has {{ $value | humanizePercentage }} of its memory in use ({{ $labels.training_job }})
    meaning: >-
      A slightly larger batch may end the job. MXNet's pool keeps 5% of a GPU free unless it really needs the memory.
    confirm: On the Devices dashboard, "GPU memory" shows this process's share, and "Largest layers" shows who holds it.
    action: Lower the batch size, train in float16 with AMP, or set `MXNET_GPU_MEM_POOL_TYPE=Round` if shapes vary.

  - alert: MXNetMemoryLeak
    severity: warning
    expr: min by (@rank, memory) (mxnet_memory_exhaustion_seconds) < @threshold(exhaustion_seconds)
    while: running
    for: 30s
    summary: >-
      Memory ({{ $labels.memory }}) keeps growing, and runs out in {{ $value | humanizeDuration }}
      {{- with @diagnosis("array_leak") }}; arrays are kept at {{ first . | label "where" }}{{ end }}
      {{- with @diagnosis("graph_leak") }}; autograd's graph is kept at {{ first . | label "where" }}{{ end }} @who
    meaning: >-
      The memory of the process, of its workers or of a GPU keeps growing. At this rate the job will reach the limit
      of its container, its host or its GPU.
    confirm: Look at the Memory view of the live page. A cache that is filling up levels off, and a leak does not.
    action: >-
      Save a checkpoint. The job's log and the live page say whether the cause is kept arrays, a cache for each input
      shape, the engine's queue or other memory.

  - alert: MXNetMemoryGrowing
    severity: info
    expr: |
      device:mxnet_memory_growth_bytes:rate1h * 3600
      and device:mxnet_memory_growth_bytes:rate1h * 1800
        > @threshold(memory_growth_ratio) * device:mxnet_memory_peak_bytes:min10m offset 1h
      unless on (@rank, device) device:mxnet_memory_exhaustion:seconds < @threshold(exhaustion_seconds)
    while: running
    for: 10m
    summary: Memory on {{ $labels.device }} grows by {{ $value | humanize }}B an hour @who
    meaning: MXNet's arrays have grown steadily and markedly for an hour.
    confirm: On the Devices dashboard, look at "MXNet's memory" over the last few hours.
    action: >-
      Look for arrays that are kept from step to step. Add up `loss.asscalar()` instead of the loss, and `detach()`
      recurrent states.

  - alert: MXNetMemoryRunningOut
    severity: warning
    expr: device:mxnet_memory_exhaustion:seconds < @threshold(exhaustion_seconds)
    while: running
    for: 10m
    summary: Memory on {{ $labels.device }} runs out in {{ $value | humanizeDuration }} at the latest @who
    meaning: MXNet's arrays have grown steadily for an hour, and at this rate they will soon fill the GPU.
    confirm: On the Devices dashboard, compare "MXNet's memory" with the capacity in "GPU memory".
    action: >-
      Save a checkpoint. Then look for arrays that are kept from step to step. Add up `loss.asscalar()` instead of the
      loss, and `detach()` recurrent states.

  - alert: MXNetGpuThrottled
    severity: warning
    expr: avg_over_time(mxnet_gpu_throttled{reason!="power_cap"}[5m]) > @threshold(throttled_ratio) and @gpu_in_use
    while: running
    by: "@gpu"
    for: 5m
    summary: >-
      GPU {{ $labels.uuid }} is throttled {{ $value | humanizePercentage }} of the time ({{ $labels.training_job }})
    meaning: >-
      Heat or the power supply holds a GPU's clocks down. A busy GPU at its power cap is normal, and does not count.
    confirm: Run `nvidia-smi -q -d PERFORMANCE` on the host, or unfold "GPU health" on the Devices dashboard.
    action: Have the GPU's cooling and power checked, and leave it out of the job's contexts until then.

  - alert: MXNetGpuEccErrors
    severity: critical
    expr: increase(mxnet_gpu_ecc_errors_total{kind="uncorrected"}[30m]) > 0 unless @gpu_unused
    while: always
    by: "@gpu"
    summary: >-
      GPU {{ $labels.uuid }} had about {{ $value | printf "%.0f" }} uncorrected ECC errors ({{ $labels.training_job }})
    meaning: A GPU's memory has had new errors that it could not correct, so weights or gradients may be corrupt.
    confirm: Run `nvidia-smi -q -d ECC` on the host.
    action: Resume on another GPU, from a checkpoint that was saved before the error.

  - alert: MXNetGpuXidError
    severity: critical
    expr: |
      max_over_time(mxnet_gpu_xid_timestamp_seconds{xid=~"48|62|64|74|79|95|119|120"}[1h])
      > time() - @threshold(xid_seconds)
      unless @gpu_unused
    while: always
    by: "@gpu, xid"
    value: time() - @value
    summary: >-
      GPU {{ $labels.uuid }} reported XID {{ $labels.xid }} {{ $value | humanizeDuration }} ago
      ({{ $labels.training_job }})
    meaning: The driver has reported one of the XID errors that mean that the hardware needs attention.
    confirm: Run `dmesg | grep Xid` on the host.
    action: Take the GPU out of service, and resume from a checkpoint elsewhere.

  - alert: MXNetGpuLost
    severity: critical
    expr: mxnet_gpu_up == 0 unless @gpu_unused
    while: known
    by: "@gpu"
    for: 1m
    summary: GPU {{ $labels.uuid }} does not answer ({{ $labels.training_job }})
    meaning: A GPU has fallen off the bus, or its driver hangs.
    confirm: Run `nvidia-smi` on the host, and see whether it lists the GPU, or returns at all.
    action: MXNet cannot recover a lost GPU. Reset the GPU or the host, and resume from a checkpoint.

exporter:
  - alert: MXNetExporterStale
    severity: warning
    expr: |
      (
        max by (@rank) (mxnet_exporter_window_age_seconds) > @threshold(stale_seconds)
        or max by (@rank) (time() - push_time_seconds) > @threshold(stale_seconds)
      )
      and @same mxnet_training_state{state=~"starting|running"} == 1
    while: known
    for: 2m
    summary: No new data for {{ $value | humanizeDuration }} @who
    meaning: A running rank's newest data, or its last push, is old. The other alerts cannot see that rank.
    confirm: Run `ps` to see whether the process is still there. A Pushgateway keeps the figures of one that was killed.
    action: >-
      Check that the process is not stopped or swapping, and that no extension holds the GIL. If it has gone, delete its group from the Pushgateway.

  - alert: MXNetExporterSourceFailing
    severity: info
    expr: |
      max by (@rank, source) (mxnet_exporter_source_up) == 0
      unless @same mxnet_training_state{state=~"finished|failed"} == 1
    while: always
    for: 5m
    summary: The exporter's '{{ $labels.source }}' source is off ({{ $labels.instance }})
    meaning: One part of the exporter is off, so its metrics are absent. Training is not affected.
    confirm: >-
      The job's log and the live page say why. `timer` is off on a build of MXNet that it does not know, and
      `profiler` while the script uses `mx.profiler` itself.
    action: Run `mxnet-exporter doctor` where the job runs, and follow its advice.

  - alert: MXNetExporterGone
    severity: info
    expr: |
      max_over_time(rank:mxnet:running[30m])
      unless on (job, instance, rank) (
        rank:mxnet:info
        or last_over_time(mxnet_training_state{state=~"finished|failed"}[30m]) == 1
        or max_over_time(rank:mxnet:given_up[35m])
      )
    for: 2m
    summary: The exporter has gone @who
    meaning: >-
      The metrics of a running rank have vanished before any scrape saw it end. It may have finished, or have been
      killed.
    confirm: Look at the job's exit status, or at its pod's last state.
    action: >-
      If it was killed, resume from a checkpoint. To tell the two apart in future, use the sidecar, a Pushgateway or
      the setting `linger`.
