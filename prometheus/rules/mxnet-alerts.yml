# critical and warning are meant to page; info is not. Thresholds are in mxnet-thresholds.yml.
# Details such as the layer are looked up in the summary: as labels they would fire the alert anew.
# Alerts that must outlive their job carry training_job themselves: rank:mxnet:info ends with it.
groups:
  - name: mxnet.slowdowns
    rules:
      - alert: MXNetOperatorSlow
        expr: |
          max by (job, instance, rank, operator) (mxnet_operator_slowdown_ratio{pattern="lasting"})
          * on (job, instance, rank) group_left (training_job) rank:mxnet:running
        for: 15s
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ $labels.operator }} is {{ $value | printf "%.1f" }}x slower
            {{- with printf "mxnet_operator_slowdown_info{job=%q, instance=%q, rank=%q, operator=%q}" $labels.job $labels.instance $labels.rank $labels.operator | query }}{{ with first . }}
            {{- with .Labels.layer }} in layer {{ . }}{{ end }}{{ with .Labels.device }} on {{ . }}{{ end }}
            {{- with .Labels.shape }}, input {{ . }}{{ end }}{{ with .Labels.usual_shape }} instead of {{ . }}{{ end }}{{ end }}{{ end }} (rank {{ $labels.rank }} of {{ $labels.training_job }})
          description: >-
            The exporter has seen this operator stay far over its baseline, step after step.
          runbook: >-
            Open the exporter's live page: it shows the layer and keeps the trace. Check whether the input's shape or
            dtype changed (float64 misses the fast kernels), and whether another process shares the device. If the new
            speed is intended, POST to /baseline.

      - alert: MXNetOperatorSpiking
        expr: |
          max by (job, instance, rank, operator) (mxnet_operator_slowdown_ratio{pattern="intermittent"})
          * on (job, instance, rank) group_left (training_job) rank:mxnet:running
        for: 15s
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.operator }} spikes to {{ $value | printf "%.1f" }}x now and then
            {{- with printf "mxnet_operator_slowdown_info{job=%q, instance=%q, rank=%q, operator=%q}" $labels.job $labels.instance $labels.rank $labels.operator | query }}{{ with first . }}
            {{- with .Labels.layer }} in layer {{ . }}{{ end }}{{ with .Labels.device }} on {{ . }}{{ end }}
            {{- with .Labels.shape }}, input {{ . }}{{ end }}{{ with .Labels.usual_shape }} instead of {{ . }}{{ end }}{{ end }}{{ end }} (rank {{ $labels.rank }} of {{ $labels.training_job }})
          description: >-
            It has spiked at least three times with an input of the usual size.
          runbook: >-
            The job's log gives the step of each spike: look for what recurs there, such as a checkpoint or
            hybridize(). On a GPU, try MXNET_CUDNN_AUTOTUNE_DEFAULT=0 and MXNET_GPU_MEM_POOL_TYPE=Round.

      - alert: MXNetOperatorLargerInput
        expr: |
          max by (job, instance, rank, operator) (mxnet_operator_slowdown_ratio{pattern="larger_input"})
          * on (job, instance, rank) group_left (training_job) rank:mxnet:running
        for: 15s
        labels:
          severity: info
        annotations:
          summary: >-
            {{ $labels.operator }} takes {{ $value | printf "%.1f" }}x as long now and then
            {{- with printf "mxnet_operator_slowdown_info{job=%q, instance=%q, rank=%q, operator=%q}" $labels.job $labels.instance $labels.rank $labels.operator | query }}{{ with first . }}
            {{- with .Labels.layer }} in layer {{ . }}{{ end }}{{ with .Labels.device }} on {{ . }}{{ end }}
            {{- with .Labels.shape }}, input {{ . }}{{ end }}{{ with .Labels.usual_shape }} instead of {{ . }}{{ end }}{{ end }}{{ end }} (rank {{ $labels.rank }} of {{ $labels.training_job }})
          description: >-
            The input was larger at those steps, so this is information, not a fault.
          runbook: >-
            If the time matters, bucket the batches by length or clip the longest sequences.

      - alert: MXNetStepSlow
        expr: |
          max by (job, instance, rank) (mxnet_step_slowdown_ratio)
          * on (job, instance, rank) group_left (training_job) rank:mxnet:running
        for: 15s
        labels:
          severity: critical
        annotations:
          summary: >-
            The whole step is {{ $value | printf "%.1f" }}x slower (rank {{ $labels.rank }} of {{ $labels.training_job }})
          description: >-
            Many operators slowed at once, or the time is lost outside them.
          runbook: >-
            Look at the machine before the model: CPU limits, other processes, GPU throttling, data wait and kvstore
            wait are all on the overview dashboard. If the new speed is intended, POST to /baseline.

      - alert: MXNetOperatorMeanSlow
        expr: |
          max by (job, instance, rank, operator) (
            operator:mxnet_call_seconds:mean2m / (quantile_over_time(0.75, operator:mxnet_call_seconds:mean2m[1h] offset 10m) > 0)
            > scalar(mxnet:threshold:operator_mean_ratio)
            and operator:mxnet_seconds:rate2m / ignoring (operator) group_left () kind:mxnet_seconds:rate2m > scalar(mxnet:threshold:operator_share)
          )
          * on (job, instance, rank) group_left (training_job) rank:mxnet:running
          unless on (job, instance, rank) rate(mxnet_step_duration_seconds_sum{phase="validation"}[2m]) > 0.2
          unless on (job, instance, rank) max_over_time(mxnet_serving[70m]) == 1
          unless on (job, instance, rank) changes(mxnet_exporter_run_start_timestamp_seconds[70m]) > 0
          unless on (job, instance, rank) changes(mxnet_exporter_baseline_resets_total[70m]) > 0
          unless on (job, instance, rank) max_over_time(mxnet_operator_slowdown_ratio{pattern="lasting"}[10m])
          unless on (job, instance, rank) max_over_time(mxnet_step_slowdown_ratio[10m])
          unless on (job, instance, rank, operator) (
            max_over_time(mxnet_operator_slowdown_ratio[10m])
            or label_replace(max_over_time(mxnet_operator_slowdown_ratio[10m]), "operator", "_backward_$1", "operator", "(.*)")
            or label_replace(max_over_time(mxnet_operator_slowdown_ratio{operator=~"_backward_.*"}[10m]), "operator", "$1", "operator", "_backward_(.*)")
          )
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.operator }} takes {{ $value | printf "%.1f" }}x as long per call as in the hour before (rank {{ $labels.rank }} of {{ $labels.training_job }})
          description: >-
            From the counters alone. It stays silent where the exporter's own verdict has spoken.
          runbook: >-
            Compare the operator's input shapes and dtype with an hour ago. If the loop has no Trainer or Module, call
            mxnet_exporter.step() so that the exporter can name the layer.

      - alert: MXNetInferenceSlow
        expr: |
          model:mxnet_inference_seconds:p99_5m > scalar(mxnet:threshold:inference_seconds)
          and model:mxnet_inference_seconds:p99_5m
            > scalar(mxnet:threshold:inference_ratio) * quantile_over_time(0.75, model:mxnet_inference_seconds:p99_5m[1h] offset 15m)
          unless on (job, instance) max_over_time(mxnet_operator_slowdown_ratio{pattern="lasting"}[10m])
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            The p99 of model {{ $labels.model }} has risen to {{ $value | humanizeDuration }} ({{ $labels.instance }} of {{ $labels.training_job }})
          description: >-
            That is several times what it was in the hour before, and no single operator is to blame.
          runbook: >-
            On the serving dashboard, see whether the batch size grew or the busy share is near 100%: then add workers,
            with OMP_NUM_THREADS set so that they share the cores. Otherwise look for another process on the device.

      - alert: MXNetStraggler
        expr: rank:mxnet_compute:ratio_to_others2m > scalar(mxnet:threshold:straggler_ratio)
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: >-
            Rank {{ $labels.rank }} of {{ $labels.training_job }} computes {{ $value | printf "%.1f" }}x as long per step as the others
            {{- with printf "operator:mxnet_seconds:excess_per_step2m{job=%q, instance=%q, rank=%q}" $labels.job $labels.instance $labels.rank | query }}, most of all in {{ first . | label "operator" }}{{ end }}
          description: >-
            In synchronous training every rank waits for this one, which shows as their kvstore time.
          runbook: >-
            Compare this rank's host with the others on the fleet dashboard: throttling, a busy neighbour,
            OMP_NUM_THREADS, or a shard with larger samples.

  - name: mxnet.progress
    rules:
      - alert: MXNetTrainingStalled
        expr: |
          rank:mxnet:running
          and on (job, instance, rank) (rank:mxnet_recorded:rate2m or mxnet_step_duration_seconds_count)
          unless on (job, instance, rank) rate(mxnet_operator_calls_total{kind!="bookkeeping"}[5m]) > 0
          unless on (job, instance, rank) rate(mxnet_step_duration_seconds_count[5m]) > 0
          unless on (job, instance, rank) rate(mxnet_inference_busy_seconds_total[5m]) > 0
          unless on (job, instance, rank) max_over_time(mxnet_idle[5m]) == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: >-
            No operator has finished for 10 minutes (rank {{ $labels.rank }} of {{ $labels.training_job }})
          description: >-
            The process lives, and is neither at work nor waiting for a request or at a prompt.
          runbook: >-
            Run py-spy dump on the process. The usual causes are a dead DataLoader worker (is /dev/shm full?) and a
            kvstore that waits for a rank that has gone.

      - alert: MXNetTrainingFailed
        expr: |
          max by (job, instance, rank, training_job) (
            max_over_time(mxnet_training_state{state="failed", training_job!=""}[5m])
            or label_replace(max_over_time(mxnet_training_state{state="failed", training_job=""}[5m]), "training_job", "$1", "job", "(.*)")
          ) == 1
        labels:
          severity: critical
        annotations:
          summary: >-
            Training failed (rank {{ $labels.rank }} of {{ $labels.training_job }})
          description: >-
            It ended with an exception or a failing status, or was killed.
          runbook: >-
            Read the end of the job's log. With no traceback there it was killed: compare its last memory figures with
            its limit.

      - alert: MXNetTrainingNeverStarted
        expr: |
          max by (job, instance, rank) (time() - mxnet_exporter_run_start_timestamp_seconds)
          * on (job, instance, rank) group_left (training_job) rank:mxnet:info
          > scalar(mxnet:threshold:start_seconds)
          and on (job, instance, rank) mxnet_training_state{state="starting"} == 1
          unless on (job, instance, rank) mxnet_exporter_source_up{source="profiler"} == 0
          unless on (job, instance, rank) max_over_time(mxnet_idle[15m]) == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: >-
            No operator has run in {{ $value | humanizeDuration }} (rank {{ $labels.rank }} of {{ $labels.training_job }})
          description: >-
            The exporter started, but the script has not reached its first operator.
          runbook: >-
            Run py-spy dump on the process. mx.kv.create('dist_sync') waits for the scheduler, every server and every
            worker: check DMLC_PS_ROOT_URI and DMLC_NUM_WORKER.

  - name: mxnet.efficiency
    rules:
      - alert: MXNetCopiesDominate
        expr: |
          sum by (job, instance, rank) (direction:mxnet_copy_seconds:rate2m{direction=~".*gpu.*"})
          / on (job, instance, rank) (kind:mxnet_seconds:rate2m{kind="compute"} > 0)
          * on (job, instance, rank) group_left (training_job) rank:mxnet:running
          > scalar(mxnet:threshold:copy_to_compute_ratio)
        for: 10m
        labels:
          severity: info
        annotations:
          summary: >-
            GPU copies take {{ $value | printf "%.1f" }}x as long as compute (rank {{ $labels.rank }} of {{ $labels.training_job }})
          description: >-
            The job moves data for longer than it works on it.
          runbook: >-
            See why the bytes move, on the Devices dashboard or the live page. For input, copy each batch once and set
            pin_memory=True on the DataLoader. For results, call asnumpy() less often. For gradients, give each GPU a
            larger batch, and use kvstore='device' or 'nccl'.

      - alert: MXNetDataStarved
        expr: |
          rank:mxnet_data_wait:ratio2m
          * on (job, instance, rank) group_left (training_job) rank:mxnet:running
          > scalar(mxnet:threshold:data_wait_ratio)
        for: 10m
        labels:
          severity: info
        annotations:
          summary: >-
            The loop waits for data {{ $value | humanizePercentage }} of its time (rank {{ $labels.rank }} of {{ $labels.training_job }})
          description: >-
            Batches come more slowly than the network could take them.
          runbook: >-
            Raise the DataLoader's num_workers and prefetch, hybridize the transforms, or pack the data as RecordIO.

      - alert: MXNetCpuBound
        expr: |
          rank:mxnet_cpu:ratio2m
          * on (job, instance, rank) group_left (training_job) rank:mxnet:running
          > scalar(mxnet:threshold:cpu_ratio)
          and on (job, instance, rank) gpu:mxnet:in_use
        for: 10m
        labels:
          severity: info
        annotations:
          summary: >-
            A GPU job uses {{ $value | humanizePercentage }} of its CPU limit (rank {{ $labels.rank }} of {{ $labels.training_job }})
          description: >-
            The process and its workers fill the cores they may use. A job with no GPU is meant to.
          runbook: >-
            Raise the CPU limit, hybridize(static_alloc=True) to cut Python's work, and set OMP_NUM_THREADS=1 for the
            workers.

      - alert: MXNetGpuUnderused
        expr: gpu:mxnet_utilization:ratio5m < scalar(mxnet:threshold:gpu_utilization_ratio)
        for: 15m
        labels:
          severity: info
        annotations:
          summary: >-
            GPU {{ $labels.uuid }} is busy only {{ $value | humanizePercentage }} of the time ({{ $labels.training_job }})
          description: >-
            The job holds memory on this GPU but gives it little work.
          runbook: >-
            Check the data wait first. Then raise the batch size, hybridize, and remove asnumpy() or asscalar() calls
            that wait in every step.

      - alert: MXNetGpusUneven
        expr: |
          max by (training_job) (gpu:mxnet_utilization:ratio5m) - min by (training_job) (gpu:mxnet_utilization:ratio5m)
          > scalar(mxnet:threshold:gpu_imbalance_ratio)
        for: 15m
        labels:
          severity: info
        annotations:
          summary: >-
            GPU {{ with printf "bottomk(1, gpu:mxnet_utilization:ratio5m{training_job=%q})" $labels.training_job | query }}{{ first . | label "uuid" }}{{ end }}
            is {{ $value | humanizePercentage }} less utilized than the busiest of {{ $labels.training_job }}
          description: >-
            The job's GPUs do unequal work.
          runbook: >-
            Split batches with split_and_load(even_split=True), use kvstore='device' or 'nccl', and keep losses and
            metrics off a single GPU.

  - name: mxnet.hardware
    rules:
      - alert: MXNetOutOfMemory
        expr: |
          max by (job, instance, rank) (mxnet_diagnosis_active{code="out_of_memory"})
          * on (job, instance, rank) group_left (training_job) rank:mxnet:info
        labels:
          severity: warning
        annotations:
          summary: >-
            Out of memory on
            {{ with printf "mxnet_diagnosis_info{job=%q, instance=%q, rank=%q, code='out_of_memory', where!=''}" $labels.job $labels.instance $labels.rank | query }}{{ first . | label "where" }}{{ else }}a GPU{{ end }}
            (rank {{ $labels.rank }} of {{ $labels.training_job }})
          description: >-
            An allocation failed. The job may have caught the error.
          runbook: >-
            The job's log and the live page say what MXNet's arrays, its pool and other processes held, and name the
            largest layers.

      - alert: MXNetGpuMemoryNearlyFull
        expr: |
          max by (training_job, uuid) (
            mxnet_gpu_memory_peak_bytes / mxnet_gpu_memory_total_bytes
            * on (job, instance, rank, uuid) group_left (training_job) gpu:mxnet:in_use
          ) > scalar(mxnet:threshold:gpu_memory_ratio)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            GPU {{ $labels.uuid }} has {{ $value | humanizePercentage }} of its memory in use ({{ $labels.training_job }})
          description: >-
            A slightly larger batch may end the job. MXNet's pool keeps 5% free unless it needs it.
          runbook: >-
            Lower the batch size, train in float16 with AMP, or set MXNET_GPU_MEM_POOL_TYPE=Round if shapes vary. The
            devices dashboard shows which layers hold the memory.

      - alert: MXNetMemoryGrowing
        expr: |
          device:mxnet_memory_growth_bytes:rate1h * 3600
          * on (job, instance, rank) group_left (training_job) rank:mxnet:running
          and on (job, instance, rank, device) device:mxnet_memory_growth_bytes:rate1h * 1800
            > scalar(mxnet:threshold:memory_growth_ratio) * device:mxnet_memory_peak_bytes:min10m offset 1h
          unless on (job, instance, rank, device) device:mxnet_memory_exhaustion:seconds < scalar(mxnet:threshold:exhaustion_seconds)
        for: 10m
        labels:
          severity: info
        annotations:
          summary: >-
            Memory on {{ $labels.device }} grows by {{ $value | humanize }}B an hour (rank {{ $labels.rank }} of {{ $labels.training_job }})
          description: >-
            MXNet's arrays have grown for an hour.
          runbook: >-
            Look for NDArrays kept across steps: sum loss.asscalar(), not the loss, and detach() recurrent states.

      - alert: MXNetMemoryRunningOut
        expr: |
          device:mxnet_memory_exhaustion:seconds
          * on (job, instance, rank) group_left (training_job) rank:mxnet:running
          < scalar(mxnet:threshold:exhaustion_seconds)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            Memory on {{ $labels.device }} runs out in {{ $value | humanizeDuration }} at the latest (rank {{ $labels.rank }} of {{ $labels.training_job }})
          description: >-
            MXNet's arrays have grown for an hour, and will fill the GPU at this rate.
          runbook: >-
            Save a checkpoint. Then look for NDArrays kept across steps: sum loss.asscalar(), not the loss, and
            detach() recurrent states.

      - alert: MXNetGpuThrottled
        expr: |
          max by (training_job, uuid) (
            avg_over_time(mxnet_gpu_throttled{reason!="power_cap"}[5m])
            * on (job, instance, rank, uuid) group_left (training_job) gpu:mxnet:in_use
          ) > scalar(mxnet:threshold:throttled_ratio)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            GPU {{ $labels.uuid }} is throttled {{ $value | humanizePercentage }} of the time ({{ $labels.training_job }})
          description: >-
            Heat or the power supply holds its clocks down. A busy GPU at its power cap is normal, and does not count.
          runbook: >-
            Check its cooling with nvidia-smi -q -d PERFORMANCE, or leave it out of the job's contexts.

      - alert: MXNetGpuEccErrors
        expr: |
          max by (training_job, uuid) (
            (
              increase(mxnet_gpu_ecc_errors_total{kind="uncorrected", training_job!=""}[30m])
              or label_replace(increase(mxnet_gpu_ecc_errors_total{kind="uncorrected", training_job=""}[30m]), "training_job", "$1", "job", "(.*)")
            ) unless on (job, instance, rank, uuid) gpu:mxnet:unused
          ) > 0
        labels:
          severity: critical
        annotations:
          summary: >-
            GPU {{ $labels.uuid }} had about {{ $value | printf "%.0f" }} uncorrected ECC errors ({{ $labels.training_job }})
          description: >-
            Weights or gradients may be corrupt.
          runbook: >-
            Resume on another GPU, from a checkpoint saved before the error.

      - alert: MXNetGpuXidError
        expr: |
          time() - max by (training_job, uuid, xid) (
            (
              max_over_time(mxnet_gpu_xid_timestamp_seconds{xid=~"48|62|64|74|79|95|119|120", training_job!=""}[1h])
              or label_replace(max_over_time(mxnet_gpu_xid_timestamp_seconds{xid=~"48|62|64|74|79|95|119|120", training_job=""}[1h]), "training_job", "$1", "job", "(.*)")
            ) unless on (job, instance, rank, uuid) gpu:mxnet:unused
          ) < scalar(mxnet:threshold:xid_seconds)
        labels:
          severity: critical
        annotations:
          summary: >-
            GPU {{ $labels.uuid }} reported XID {{ $labels.xid }} {{ $value | humanizeDuration }} ago ({{ $labels.training_job }})
          description: >-
            This XID means that the hardware needs attention.
          runbook: >-
            Read dmesg on the host, take the GPU out of service, and resume from a checkpoint elsewhere.

      - alert: MXNetGpuLost
        expr: |
          max by (training_job, uuid) (
            (mxnet_gpu_up == 0 unless on (job, instance, rank, uuid) gpu:mxnet:unused)
            * on (job, instance, rank) group_left (training_job) rank:mxnet:info
          )
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: >-
            GPU {{ $labels.uuid }} does not answer ({{ $labels.training_job }})
          description: >-
            It has fallen off the bus, or its driver hangs.
          runbook: >-
            Run nvidia-smi on the host. MXNet cannot recover a lost GPU: resume from a checkpoint after a reset.

  - name: mxnet.exporter
    rules:
      - alert: MXNetExporterStale
        expr: |
          (
            max by (job, instance, rank) (mxnet_exporter_window_age_seconds) > scalar(mxnet:threshold:stale_seconds)
            or max by (job, instance, rank) (time() - push_time_seconds) > scalar(mxnet:threshold:stale_seconds)
          )
          * on (job, instance, rank) group_left (training_job) rank:mxnet:info
          and on (job, instance, rank) mxnet_training_state{state=~"starting|running"} == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            No new data for {{ $value | humanizeDuration }} (rank {{ $labels.rank }} of {{ $labels.training_job }})
          description: >-
            The figures are old, so the other alerts are blind.
          runbook: >-
            Check that the process is not stopped or swapping, that it can write to its spool, and that no extension
            holds the GIL.

      - alert: MXNetExporterSourceFailing
        expr: |
          max by (job, instance, rank, source) (mxnet_exporter_source_up) == 0
          unless on (job, instance, rank) mxnet_training_state{state=~"finished|failed"} == 1
        for: 5m
        labels:
          severity: info
        annotations:
          summary: >-
            The exporter's '{{ $labels.source }}' source is off ({{ $labels.instance }})
          description: >-
            Its metrics are absent. Training is not affected.
          runbook: >-
            The job's log and the live page say why. 'profiler' is off while the script uses mx.profiler itself. Try
            mxnet-exporter doctor.

      - alert: MXNetExporterGone
        expr: |
          max_over_time(rank:mxnet:running[30m])
          unless on (job, instance, rank) rank:mxnet:info
          unless on (job, instance, rank) last_over_time(mxnet_training_state{state=~"finished|failed"}[30m]) == 1
        for: 2m
        labels:
          severity: info
        annotations:
          summary: >-
            The exporter has gone (rank {{ $labels.rank }} of {{ $labels.training_job }})
          description: >-
            In process, a job that finished looks the same as one that was killed.
          runbook: >-
            See how the job ended. To tell the two apart in future, use the sidecar, a Pushgateway or the linger
            setting.
