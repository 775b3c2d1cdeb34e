"""The CUDA stand-in's ledger and knobs, for the program that runs on it."""

import ctypes
from ctypes import c_char, c_double, c_int64

DIRECTIONS = ("cpu_to_gpu", "gpu_to_cpu", "gpu_to_gpu", "within_gpu")
PER_GPU = (
    *("syncs", "kernels", "busy_ns", "autotunes", "used_bytes", "peak_bytes", "failed_allocations", "contexts"),
    *("events", "events_made"),
)
MAX_GPUS = 16


class _Ledger(ctypes.Structure):
    _fields_ = [
        ("copies", c_int64 * len(DIRECTIONS)),
        ("bytes", c_int64 * len(DIRECTIONS)),
        ("gpu", c_int64 * len(PER_GPU) * MAX_GPUS),
    ]


class _Knobs(ctypes.Structure):
    _fields_ = [
        *((name, c_int64) for name in ("gpus", "memory_bytes", "others_bytes", "sync_ns", "overlap", "slow_gpu")),
        ("slow_factor", c_double),
        ("slow_kernel", c_char * 128),
    ]


_library = ctypes.CDLL("libstandin.so")
_ledger = _Ledger.in_dll(_library, "standin_ledger")
knobs = _Knobs.in_dll(_library, "standin_knobs")  # all but `gpus` may be set at any time


def ledger():
    """What MXNet has asked of CUDA in this process. Call mx.nd.waitall() first.

    "copies" and "bytes" map a direction to its total; each name in PER_GPU is a list with one number for each GPU.
    "nvml_polls" has one for each card.
    """
    totals = {name: [gpu[i] for gpu in _ledger.gpu[: knobs.gpus]] for i, name in enumerate(PER_GPU)}
    totals["nvml_polls"] = list((c_int64 * MAX_GPUS).in_dll(_library, "fake_nvml_polls"))
    return {"copies": dict(zip(DIRECTIONS, _ledger.copies)), "bytes": dict(zip(DIRECTIONS, _ledger.bytes)), **totals}


def slow(factor, gpu=None, kernel=""):
    """From now on kernels take `factor` times as long: on one GPU or all, and only if `kernel` is in their label.

    A label is a mangled kernel name, "FusedKernel", "cublasGemm MxNxK", or a cuDNN function and its input's shape,
    such as "cudnnConvolutionForward 32x64x56x56". Each call replaces the last, so slow(1) ends the fault.
    """
    knobs.slow_factor = 1
    knobs.slow_gpu, knobs.slow_kernel = -1 if gpu is None else gpu, kernel.encode()
    knobs.slow_factor = factor
