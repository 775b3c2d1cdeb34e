"""Each alert under `promtool test rules`: where it fires, where it stays quiet, and across a restart."""

from pathlib import Path
from typing import NamedTuple

import pytest
import yaml

from support.processes import COMMAND, ROOT, need, run

FILES = sorted(map(str, (ROOT / "prometheus/rules").iterdir()), reverse=True)
GROUPS = [group for file in FILES for group in yaml.safe_load(Path(file).read_text())["groups"]]
ALERTS = {rule["alert"]: rule for group in GROUPS for rule in group["rules"] if "alert" in rule}
SAMPLES = 240  # 30 s apart
WHO = "(rank 0 of exp)"
POD = {"training_job": "exp", "namespace": "vision", "pod": "exp-0"}
TRAINER = {"job": "pods", "instance": "a", "rank": "0", **POD}
GPU = {**POD, "uuid": "U"}
PROMETHEUS = "http://prometheus.example"


def steady(value):
    return lambda minute: value


def rising(per_second, then=None, at=60):
    """A counter, whose rate changes at minute `at`."""
    later = per_second if then is None else then
    return lambda minute: 60 * (per_second * min(minute, at) + later * max(minute - at, 0))


def from_minute(start, value, before=None):
    return lambda minute: value if minute >= start else before


def until(end, shapes):
    return {
        name: (lambda minute, shape=shape: shape(minute) if minute < end else None) for name, shape in shapes.items()
    }


ON_GPU = 'gpu="0",uuid="U",device="gpu/0"'
DOT, RELU = 'operator="dot",kind="compute"', 'operator="relu",kind="compute"'
HEALTHY = {
    'training_state{state="running"}': steady(1),
    'training_state{state="starting"}': steady(0),
    'training_state{state="failed"}': steady(0),
    'training_state{state="finished"}': steady(0),
    "exporter_window_age_seconds{}": steady(1),
    "exporter_run_start_timestamp_seconds{}": steady(0),
    "exporter_recorded_seconds_total{}": rising(1),
    "exporter_baseline_resets_total{}": steady(0),
    'exporter_source_up{source="profiler"}': steady(1),
    f"operator_calls_total{{{DOT}}}": rising(100),
    f"operator_seconds_total{{{DOT}}}": rising(0.05),
    f"operator_calls_total{{{RELU}}}": rising(100),
    f"operator_seconds_total{{{RELU}}}": rising(0.05),
    'copy_seconds_total{direction="cpu_to_gpu"}': rising(0.01),
    'step_duration_seconds_count{phase="train"}': rising(10),
    'step_duration_seconds_sum{phase="train"}': rising(1),
    'data_wait_seconds_total{phase="train"}': rising(0.1),
    "process_cpu_seconds_total{}": rising(1),
    "worker_cpu_seconds_total{}": rising(1),
    "process_cpu_limit_cores{}": steady(4),
    'memory_peak_bytes{device="gpu/0"}': steady(4e9),
    f"gpu_up{{{ON_GPU}}}": steady(1),
    f"gpu_busy_seconds_total{{{ON_GPU}}}": rising(0.9),
    f"gpu_observed_seconds_total{{{ON_GPU}}}": rising(1),
    f"gpu_memory_peak_bytes{{{ON_GPU}}}": steady(8e9),
    f"gpu_memory_total_bytes{{{ON_GPU}}}": steady(16e9),
    f'gpu_throttled{{{ON_GPU},reason="power_cap"}}': steady(1),
    f'gpu_ecc_errors_total{{{ON_GPU},kind="corrected"}}': rising(0.1),
    f'gpu_ecc_errors_total{{{ON_GPU},kind="uncorrected"}}': steady(2),
    f'gpu_xid_timestamp_seconds{{{ON_GPU},xid="13"}}': steady(4000),
}
NO_PROGRESS = {name: rising(1, 0) for name in HEALTHY if name.startswith(("operator_", "step_", "data_", "copy_"))}
INFO = 'operator_slowdown_info{operator="RNN",device="gpu/0",layer="lstm0",shape="16×240"%s}'


class Case(NamedTuple):
    changes: dict  # to the healthy trainer, so that the alert fires
    labels: dict
    summary: str
    quiet: dict  # further changes, after which it must not
    minute: int = 90
    peers: int = 0


def verdict(pattern, more="", start=60):
    return {
        f'operator_slowdown_ratio{{operator="RNN",pattern="{pattern}"}}': from_minute(start, 12),
        INFO % more: from_minute(start, 1),
    }


def state(name, start=60):
    return {
        'training_state{state="running"}': from_minute(start, 0, 1),
        f'training_state{{state="{name}"}}': from_minute(start, 1, 0),
    }


def diagnosis(code, where, start=60):
    names = f'diagnosis_active{{code="{code}"}}', f'diagnosis_info{{code="{code}",where="{where}"}}'
    return dict.fromkeys(names, from_minute(start, 1))


def leak(per_minute, device="gpu/0"):
    return {f'memory_peak_bytes{{device="{device}"}}': lambda minute: 1e9 + per_minute * minute}


def server(slow_from, per_second=10):
    """A tenth of its requests go from under 0.1 s to between 1 and 1.1 s."""
    counts = {"0.1": 0.9, "1.0": 0.9, "1.1": 1, "+Inf": 1}
    return {
        "serving{}": steady(1),
        'inference_duration_seconds_count{model="m"}': rising(per_second),
        **{
            f'inference_duration_seconds_bucket{{model="m",le="{edge}"}}': rising(
                per_second, share * per_second, slow_from
            )
            for edge, share in counts.items()
        },
    }


RNN = {**TRAINER, "operator": "RNN"}
PLACE = "in layer lstm0 on gpu/0, input 16×240"
SECOND_GPU = 'gpu="1",uuid="V",device="gpu/1"'
CASES = {
    "OperatorSlow": Case(verdict("lasting", start=89), RNN, f"RNN is 12.0x slower {PLACE} {WHO}", state("finished")),
    "OperatorSpiking": Case(
        verdict("intermittent"), RNN, f"RNN spikes to 12.0x now and then {PLACE} {WHO}", state("finished")
    ),
    "OperatorLargerInput": Case(
        verdict("larger_input", ',usual_shape="16×20"'),
        RNN,
        f"RNN takes 12.0x as long now and then {PLACE} instead of 16×20 {WHO}",
        state("finished"),
    ),
    "StepSlow": Case(
        {
            'step_slowdown_ratio{phase="train"}': from_minute(60, 9),
            'diagnosis_info{code="slowdown",where="gpu/2"}': from_minute(60, 1),
        },
        TRAINER,
        f"The whole step is 9.0x slower, in gpu/2 {WHO}",
        state("finished"),
    ),
    "StepDrift": Case(
        {'step_drift_ratio{phase="train"}': from_minute(60, 2)},
        TRAINER,
        f"The step has become 2.0x slower {WHO}",
        state("finished"),
    ),
    "OperatorMeanSlow": Case(
        {f"operator_seconds_total{{{DOT}}}": rising(0.05, 0.5, 80)},
        {**TRAINER, "operator": "dot"},
        f"dot takes 10.0x as long per call as in the hour before {WHO}",
        {'step_duration_seconds_sum{phase="validation"}': rising(0, 1, 80)},
    ),
    "Straggler": Case(
        {f"operator_seconds_total{{{DOT}}}": rising(0.25)},
        TRAINER,
        "Rank 0 of exp computes 3.0x as long per step as the others, most of all in dot",
        {'step_duration_seconds_count{phase="train"}': rising(30)},
        peers=2,
    ),
    "InferenceSlow": Case(
        server(75),
        {"job": "pods", "instance": "a", **POD, "model": "m"},
        "The p99 of model m has risen to 1.09s (a of exp)",
        server(75, per_second=0.1),
    ),
    "TrainingHung": Case(
        diagnosis("hang", "train.py:9 in load"),
        TRAINER,
        f"The loop stands still, at train.py:9 in load {WHO}",
        diagnosis("hang", "train.py:9 in load", start=89),
    ),
    "NoUpdates": Case(
        diagnosis("no_update", ""), TRAINER, f"Training passes go on with no update {WHO}", state("finished")
    ),
    "NotFinite": Case(
        diagnosis("not_finite", "train.py:9 in fit"),
        TRAINER,
        f"A value stays NaN or infinite, at train.py:9 in fit {WHO}",
        state("finished"),
    ),
    "LoopInefficient": Case(
        diagnosis("dispatch_bound", "train.py:9 in score"),
        {**TRAINER, "code": "dispatch_bound"},
        f"The loop could be faster: dispatch_bound, at train.py:9 in score {WHO}",
        {'diagnosis_info{code="dispatch_bound",where="train.py:9 in score"}': steady(None)},
    ),
    "MemoryLeak": Case(
        {**diagnosis("array_leak", "train.py:9 in f"), 'memory_exhaustion_seconds{memory="host"}': steady(600)},
        {**TRAINER, "memory": "host"},
        f"Memory (host) keeps growing, and runs out in 10m 0s; arrays are kept at train.py:9 in f {WHO}",
        {'memory_exhaustion_seconds{memory="host"}': steady(1e6)},
    ),
    "TrainingStalled": Case(
        NO_PROGRESS,
        TRAINER,
        f"No operator has finished for 10 minutes {WHO}",
        {f"operator_calls_total{{{DOT}}}": rising(1)},
    ),
    "TrainingFailed": Case(
        state("failed"), TRAINER, f"Training failed {WHO}", {**state("failed", 999), **state("finished")}
    ),
    "TrainingNeverStarted": Case(
        state("starting", 0),
        TRAINER,
        f"No operator has run in 1h 30m 0s {WHO}",
        {"exporter_run_start_timestamp_seconds{}": from_minute(85, 5100, 0)},
    ),
    "CopiesDominate": Case(
        {'copy_seconds_total{direction="cpu_to_gpu"}': rising(0.4)},
        TRAINER,
        f"GPU copies take 4.0x as long as compute {WHO}",
        {f"operator_seconds_total{{{DOT}}}": rising(0.6)},
    ),
    "DataStarved": Case(
        {'data_wait_seconds_total{phase="train"}': rising(0.5)},
        TRAINER,
        f"The loop waits for data 50% of its time {WHO}",
        {'data_wait_seconds_total{phase="train"}': rising(0.1, 0.5, 86)},
    ),
    "CpuBound": Case(
        {"process_cpu_limit_cores{}": steady(2)},
        TRAINER,
        f"A GPU job uses 100% of its CPU limit {WHO}",
        {f"gpu_up{{{ON_GPU}}}": steady(None)},
    ),
    "GpuUnderused": Case(
        {f"gpu_busy_seconds_total{{{ON_GPU}}}": rising(0.1)},
        GPU,
        "GPU U is busy only 10% of the time (exp)",
        {'memory_peak_bytes{device="gpu/0"}': steady(None)},
    ),
    "GpusUneven": Case(
        {
            f"gpu_process_memory_bytes{{{SECOND_GPU}}}": steady(1e9),
            f"gpu_busy_seconds_total{{{SECOND_GPU}}}": rising(0.4),
            f"gpu_observed_seconds_total{{{SECOND_GPU}}}": rising(1),
        },
        {"training_job": "exp", "namespace": "vision"},
        "GPU V is 50% less utilized than the busiest of exp",
        {f"gpu_process_memory_bytes{{{SECOND_GPU}}}": steady(None)},
    ),
    "OutOfMemory": Case(
        {'diagnosis_active{code="out_of_memory"}': steady(1), 'diagnosis_info{code="out_of_memory"}': steady(1)},
        TRAINER,
        f"Out of memory on a GPU {WHO}",
        {'diagnosis_active{code="out_of_memory"}': lambda minute: 1 if minute < 80 else None},
    ),
    "GpuMemoryNearlyFull": Case(
        {f"gpu_memory_peak_bytes{{{ON_GPU}}}": steady(15.84e9)},
        GPU,
        "GPU U has 99% of its memory in use (exp)",
        {f"gpu_memory_peak_bytes{{{ON_GPU}}}": steady(15.2e9)},
        peers=1,
    ),
    "MemoryGrowing": Case(
        leak(1e7, "cpu/0"),
        {**TRAINER, "device": "cpu/0"},
        f"Memory on cpu/0 grows by 600MB an hour {WHO}",
        {'memory_peak_bytes{device="cpu/0"}': from_minute(50, 9e9, 1e9)},
    ),
    "MemoryRunningOut": Case(
        leak(1e8),
        {**TRAINER, "device": "gpu/0"},
        f"Memory on gpu/0 runs out in 1h 10m 0s at the latest {WHO}",
        leak(1e7),
    ),
    "GpuThrottled": Case(
        {f'gpu_throttled{{{ON_GPU},reason="thermal"}}': steady(1)},
        GPU,
        "GPU U is throttled 100% of the time (exp)",
        {f'gpu_throttled{{{ON_GPU},reason="thermal"}}': lambda minute: minute % 5 == 0},
    ),
    "GpuEccErrors": Case(
        {f'gpu_ecc_errors_total{{{ON_GPU},kind="uncorrected"}}': from_minute(80, 3, 0)},
        GPU,
        "GPU U had about 3 uncorrected ECC errors (exp)",
        {f'gpu_ecc_errors_total{{{ON_GPU},kind="uncorrected"}}': steady(3)},
    ),
    "GpuXidError": Case(
        {f'gpu_xid_timestamp_seconds{{{ON_GPU},xid="79"}}': steady(5100)},
        {**GPU, "xid": "79"},
        "GPU U reported XID 79 5m 0s ago (exp)",
        {f'gpu_xid_timestamp_seconds{{{ON_GPU},xid="79"}}': steady(60)},
    ),
    "GpuLost": Case(
        {f"gpu_up{{{ON_GPU}}}": from_minute(60, 0, 1)},
        GPU,
        "GPU U does not answer (exp)",
        {f"gpu_up{{{ON_GPU}}}": from_minute(90, 0, 1)},
    ),
    "ExporterStale": Case(
        {"exporter_window_age_seconds{}": rising(0, 1), **NO_PROGRESS},
        TRAINER,
        f"No new data for 30m 0s {WHO}",
        state("finished"),
    ),
    "ExporterSourceFailing": Case(
        {'exporter_source_up{source="gpu"}': steady(0)},
        {**TRAINER, "source": "gpu"},
        "The exporter's 'gpu' source is off (a)",
        state("finished"),
    ),
    "ExporterGone": Case(
        until(80, HEALTHY),
        TRAINER,
        f"The exporter has gone {WHO}",
        {'training_state{state="finished"}': lambda minute: minute == 79.5 if minute < 80 else None},
    ),
}


def series(shapes, restart_at=None, **trainer):
    """After a restart the counters begin again from zero, following a minute with no data."""
    labels = ",".join(f'{name}="{value}"' for name, value in {**TRAINER, **trainer}.items() if value)
    for name, shape in shapes.items():
        values = []
        for minute in (index / 2 for index in range(SAMPLES)):
            value = shape(minute)
            if restart_at and minute >= restart_at:
                value = (
                    value - shape(restart_at)
                    if ("_total" in name and "gpu_" not in name) or "step_dur" in name
                    else value
                )
                value = 60 * restart_at if "start_timestamp" in name else value
                value = None if minute < restart_at + 1 else value
            ended = value is None and values and values[-1] not in ("_", "stale")
            values.append("stale" if ended else "_" if value is None else repr(float(value)))
        yield {"series": f"mxnet_{name[:-1]}{'' if name.endswith('{}') else ','}{labels}}}", "values": " ".join(values)}


def check(*tests, files=FILES):
    order = [group["name"] for group in GROUPS]
    document = {
        "rule_files": files,
        "evaluation_interval": "30s",
        "group_eval_order": order,
        "tests": [{"interval": "30s", "external_url": PROMETHEUS, **test} for test in tests],
    }
    Path("cases.yml").write_text(yaml.safe_dump(document, allow_unicode=True))
    run(need("promtool"), "test", "rules", "cases.yml")


def only_firing(minute, *names):
    samples = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in names]
    return {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": f"{minute}m",
        "exp_samples": samples,
    }


def test_every_alert_has_a_case_a_severity_and_a_runbook():
    assert {f"MXNet{name}" for name in CASES} == set(ALERTS)
    for rule in ALERTS.values():
        assert rule["labels"]["severity"] in ("critical", "warning", "info")
        assert rule["annotations"].keys() == {"summary", "description", "runbook", "runbook_url"}
    assert {group["interval"] for group in GROUPS} == {"15s"}


@pytest.mark.parametrize("in_use", [0, 1])
def test_only_the_jobs_own_gpus_page_it(in_use):
    faults = ("GpuEccErrors", "GpuXidError", "GpuLost")
    changes = {name: shape for fault in faults for name, shape in CASES[fault].changes.items()}
    shapes = {**HEALTHY, **changes, f"gpu_in_use{{{ON_GPU}}}": steady(in_use)}
    firing = only_firing(90, *(f"MXNet{fault}" for fault in faults if in_use))
    check({"input_series": list(series(shapes)), "promql_expr_test": [firing]})


@pytest.mark.parametrize("short_name", CASES)
def test_fires_alone_and_stays_quiet(short_name):
    name, case = f"MXNet{short_name}", CASES[short_name]
    # Another job, with the same rank numbers, shares the Prometheus; so may healthy ranks of this one.
    others = list(series({k.replace('"U"', '"W"'): v for k, v in HEALTHY.items()}, instance="z", training_job="other"))
    for rank in range(1, case.peers + 1):
        others += series(HEALTHY, instance=f"peer{rank}", rank=str(rank))
    rule = ALERTS[name]
    link = f"{PROMETHEUS}/user/mxnet-runbooks.html#{name.lower()}"
    expected = {
        "exp_labels": {**case.labels, **rule["labels"]},
        "exp_annotations": {**rule["annotations"], "summary": case.summary, "runbook_url": link},
    }
    at = {"eval_time": f"{case.minute}m", "alertname": name}
    check(
        {
            "input_series": [*series({**HEALTHY, **case.changes}), *others],
            "alert_rule_test": [{**at, "exp_alerts": [expected]}],
            "promql_expr_test": [only_firing(case.minute, name)],
        },
        {
            "input_series": [*series({**HEALTHY, **case.changes, **case.quiet}), *others],
            "alert_rule_test": [{**at, "exp_alerts": []}],
        },
    )


@pytest.mark.parametrize("variant", ["beside a target with two jobs", "without labels", "under a selector"])
def test_every_alert_fires_for_its_own_job(variant):
    inputs, files, who = [], FILES, {"namespace": "vision"}
    for name, case in CASES.items():
        labels = {"job": name, "training_job": name, "team": "a"}
        if variant == "without labels":
            labels, who = {**labels, "training_job": "", "namespace": "", "pod": ""}, {}
        inputs += series({**HEALTHY, **case.changes}, **labels)
        for rank in range(1, case.peers + 1):
            inputs += series(HEALTHY, instance=f"peer{rank}", rank=str(rank), **labels)
    if variant == "beside a target with two jobs":
        inputs += [one for name in ("one", "two") for one in series({**HEALTHY, **server(999)}, training_job=name)]
    if variant == "under a selector":
        run(COMMAND, "assets", "out", "--selector", "team=a, rank=~'[0-9]+'")
        files, who = sorted(map(str, Path("out/prometheus").iterdir())), {**who, "team": "a"}
        for name in ("OperatorSlow", "GpuXidError", "DataStarved", "ExporterGone"):  # at the same address
            inputs += series({**HEALTHY, **CASES[name].changes}, job=name, training_job="theirs", team="b")
    more = "".join(f', {label}="{value}"' for label, value in who.items())
    samples = [{"labels": f'{{alertname="MXNet{name}", training_job="{name}"{more}}}', "value": 1} for name in CASES]
    firing = 'count by (alertname, training_job, namespace, team, rule_selector) (ALERTS{alertstate="firing"})'
    test = {"expr": firing, "eval_time": "90m", "exp_samples": samples}
    check({"input_series": inputs, "promql_expr_test": [test]}, files=files)


def test_two_teams_have_thresholds_of_their_own():
    inputs = []
    for team, threshold in (("strict", "5%"), ("lenient", "0.6")):
        run(COMMAND, "assets", team, "--selector", f"team={team}", "--threshold", f"data_wait_ratio={threshold}")
        inputs += series({**HEALTHY, 'data_wait_seconds_total{phase="train"}': rising(0.2)}, team=team, pod=team)
    inputs += series({**HEALTHY, **CASES["DataStarved"].changes}, instance="z", training_job="other")
    query = 'count by (instance, team) (ALERTS{alertname="MXNetDataStarved"})'
    labels = ('{instance="a", team="strict"}', '{instance="z"}')  # the second by the rules that have no selector
    firing = {"expr": query, "eval_time": "30m", "exp_samples": [{"labels": one, "value": 1} for one in labels]}
    check(
        {"input_series": inputs, "promql_expr_test": [firing]},
        files=FILES + list(map(str, Path().glob("*/prometheus/*"))),
    )


def test_a_rank_that_its_kvstore_renumbers_has_not_gone():
    def life(start, end, rank, former=None, **labels):
        shapes = {name: from_minute(start, shape(0)) for name, shape in HEALTHY.items() if "state" in name}
        shapes.update({f'exporter_former_rank_info{{former_rank="{former}"}}': from_minute(start, 1)} if former else {})
        return series(until(end, shapes), rank=rank, **labels)

    retried = [*life(0, 70, "0"), *life(70, 80, "1", "0"), *life(80, 999, "2", "0")]
    swapped = [*life(0, 80, "0", "1", instance="b"), *life(0, 80, "1", "0", instance="b")]
    gone = [
        {"labels": f'{{instance="{instance}", rank="{rank}"}}', "value": 1} for instance, rank in ("a1", "b0", "b1")
    ]
    test = {"expr": 'count by (instance, rank) (ALERTS{alertname="MXNetExporterGone"})', "eval_time": "90m"}
    check({"input_series": retried + swapped, "promql_expr_test": [{**test, "exp_samples": gone}]})


def test_a_slow_leak_in_a_nearly_full_gpu_pages():
    shapes = {**HEALTHY, 'memory_peak_bytes{device="gpu/0"}': lambda minute: 11e9 + 1e9 * minute / 60}
    check({"input_series": list(series(shapes)), "promql_expr_test": [only_firing(90, "MXNetMemoryRunningOut")]})


@pytest.mark.parametrize("named", ["dot", "_backward_dot"])
def test_spikes_that_raise_the_mean_notify_once(named):
    spiking = {f'operator_slowdown_ratio{{operator="{named}",pattern="intermittent"}}': from_minute(80, 100)}
    inputs = list(series({**HEALTHY, **CASES["OperatorMeanSlow"].changes, **spiking}))
    check({"input_series": inputs, "promql_expr_test": [only_firing(90, "MXNetOperatorSpiking")]})


def test_gpus_are_uneven_though_the_idlest_changes():
    shapes = dict(HEALTHY)
    for index in (1, 2):
        gpu = f'{{gpu="{index}",uuid="V{index}"}}'
        shapes[f"gpu_process_memory_bytes{gpu}"], shapes[f"gpu_observed_seconds_total{gpu}"] = steady(1e9), rising(1)
        shapes[f"gpu_busy_seconds_total{gpu}"] = lambda minute, index=index: 24 * minute + (minute + index) % 2
    check({"input_series": list(series(shapes)), "promql_expr_test": [only_firing(90, "MXNetGpusUneven")]})


@pytest.mark.parametrize("training_job", ["exp", ""])
def test_the_error_that_ended_a_job_outlives_it_and_its_address(training_job):
    xid = {f'gpu_xid_timestamp_seconds{{{ON_GPU},xid="79"}}': from_minute(80, 4800)}
    ended = series(until(81, {**HEALTHY, **xid, **state("failed", 80)}), training_job=training_job)
    successor = {name: from_minute(82, shape(0)) for name, shape in HEALTHY.items() if "state" in name}
    firing = [only_firing(84, "MXNetTrainingFailed", "MXNetGpuXidError"), only_firing(89, "MXNetGpuXidError")]
    check({"input_series": [*ended, *series(successor, training_job="next")], "promql_expr_test": firing})


@pytest.mark.parametrize("variant", ["as before", "with a slower model", "in light mode"])
def test_nothing_fires_across_a_restart(variant):
    shapes = dict(HEALTHY)
    if variant == "with a slower model":
        shapes[f"operator_seconds_total{{{DOT}}}"] = rising(0.05, 0.6, 70)
        shapes.update({'memory_peak_bytes{device="gpu/0"}': from_minute(70, 8e9, 4e9)})
    if variant == "in light mode":
        recorded = (name for name in shapes if name.startswith(("operator_", "copy_", "exporter_recorded")))
        shapes.update({name: lambda minute, shape=shapes[name]: shape(minute // 1) / 60 for name in list(recorded)})
    peers = series(HEALTHY, instance="b", rank="1") if variant != "with a slower model" else ()
    ever = {"expr": 'count_over_time(ALERTS{alertstate="firing"}[2h])', "eval_time": "119m", "exp_samples": []}
    check({"input_series": [*series(shapes, restart_at=70), *peers], "promql_expr_test": [ever]})


def test_training_job_falls_back_to_job_and_separate_jobs_are_not_compared():
    slow = {**HEALTHY, **CASES["Straggler"].changes}
    info = {
        "expr": "count by (training_job) (rank:mxnet:info)",
        "eval_time": "30m",
        "exp_samples": [{"labels": '{training_job="pods"}', "value": 2}],
    }
    inputs = [*series(slow, training_job=""), *series(HEALTHY, training_job="", instance="b")]
    check({"input_series": inputs, "promql_expr_test": [info, only_firing(30)]})


@pytest.mark.parametrize("variant", ["traffic stops", "no request yet", "larger batches", "at a prompt", "stuck"])
def test_idle_is_not_stalled(variant):
    quiet = {**NO_PROGRESS, f"gpu_busy_seconds_total{{{ON_GPU}}}": rising(0.9, 0), "idle{}": from_minute(60, 1, 0)}
    shapes = {
        "traffic stops": {**quiet, "serving{}": steady(1)},
        "no request yet": {**state("starting", 0), "idle{}": steady(1)},
        "larger batches": {**CASES["OperatorMeanSlow"].changes, **server(999)},
        "at a prompt": quiet,
        "stuck": {**quiet, "serving{}": steady(1), "idle{}": steady(0)},
    }[variant]
    expected = only_firing(90, *["MXNetTrainingStalled"] * (variant == "stuck"))
    check({"input_series": list(series({**HEALTHY, **shapes})), "promql_expr_test": [expected]})
