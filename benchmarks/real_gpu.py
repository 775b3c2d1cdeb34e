"""The GPU metrics against nvidia-smi, on a machine with one real GPU: real_gpu.py

It needs no MXNet. PyTorch loads the GPU, and the exporter reads it through NVML as it would for any job.
"""

import subprocess
import threading
import time
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

import mxnet_exporter

MIB = 2**20
# nvidia-smi's field, our metric less "mxnet_gpu_", and the factor from its unit to ours.
FIELDS = (
    ("utilization.gpu", "utilization_ratio", 0.01),
    ("memory.used", "memory_used_bytes", MIB),
    ("memory.total", "memory_total_bytes", MIB),
    ("power.draw", "power_watts", 1),
    ("enforced.power.limit", "power_limit_watts", 1),
    ("temperature.gpu", "temperature_celsius", 1),
    ("clocks.sm", "sm_clock_hertz", 1e6),
    ("clocks.mem", "memory_clock_hertz", 1e6),
)


def smi(option, fields):
    command = ["nvidia-smi", f"--query-{option}={','.join(fields)}", "--format=csv,noheader,nounits"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip().split(", ")


def compare(exporter, title):
    exporter.flush()
    text = urllib.request.urlopen(exporter.url + "/metrics").read().decode()
    theirs = smi("gpu", [field for field, _, _ in FIELDS])
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    ours = {sample.name: sample.value for sample in samples}
    print(f"\n{title}\n| metric | ours | nvidia-smi |\n|---|---|---|")
    for (_, name, factor), value in zip(FIELDS, theirs):
        print(f"| {name} | {ours.pop(f'mxnet_gpu_{name}'):.6g} | {float(value) * factor:.6g} |")
    print("nvidia-smi:", smi("gpu", ["name", "uuid", "driver_version"]), smi("compute-apps", ["pid", "used_memory"]))
    for sample in samples:
        if sample.name in ours and (sample.name.startswith("mxnet_gpu_") or sample.labels.get("source") == "gpu"):
            labels = {name: value for name, value in sample.labels.items() if name not in ("rank", "gpu", "uuid")}
            print(sample.name, labels, sample.value)


def main():
    import torch

    with mxnet_exporter.start(port=0) as exporter:
        time.sleep(4)
        compare(exporter, "Idle")
        square, done = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16), threading.Event()

        def multiply():
            while not done.is_set():
                square @ square
                torch.cuda.synchronize()

        load = threading.Thread(target=multiply)
        load.start()
        time.sleep(12)
        compare(exporter, "Under load")
        done.set()
        load.join()


if __name__ == "__main__":
    main()
