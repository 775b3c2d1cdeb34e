"""What mpirun, Horovod, BytePS, Slurm, SageMaker, MXNet's launcher or an Indexed Job say about this process."""

import re
from typing import Mapping, Optional, Tuple

_RANK = (
    "HOROVOD_RANK",
    "OMPI_COMM_WORLD_RANK",
    "PMIX_RANK",
    "PMI_RANK",
    "MV2_COMM_WORLD_RANK",
    "DMLC_WORKER_ID",
    "DMLC_TASK_ID",
    "RANK",
    "SLURM_PROCID",
    "JOB_COMPLETION_INDEX",
)
_LOCAL_RANK = (
    "BYTEPS_LOCAL_RANK",
    "HOROVOD_LOCAL_RANK",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MPI_LOCALRANKID",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "LOCAL_RANK",
    "SLURM_LOCALID",
)


def _first_number(environ: Mapping[str, str], names: Tuple[str, ...]) -> Optional[int]:
    values = (environ.get(name, "").strip() for name in names)
    return next((int(value) for value in values if re.fullmatch("[0-9]+", value)), None)


def rank(environ: Mapping[str, str]) -> Optional[str]:
    number = _byteps_rank(environ)
    number = _first_number(environ, _RANK) if number is None else number
    return _sagemaker_rank(environ) if number is None else str(number)


def _byteps_rank(environ: Mapping[str, str]) -> Optional[int]:
    """There, DMLC_WORKER_ID numbers the hosts."""
    names = "BYTEPS_GLOBAL_RANK", "BYTEPS_LOCAL_RANK", "BYTEPS_LOCAL_SIZE", "DMLC_WORKER_ID"
    own, local, size, host = (_first_number(environ, (name,)) for name in names)
    return own if own is not None or local is None else local + (host or 0) * (size or 1)


def _sagemaker_rank(environ: Mapping[str, str]) -> Optional[str]:
    """Its parameter-server launcher starts one worker on each host, and numbers none."""
    hosts, own = re.findall(r'"([^"]*)"', environ.get("SM_HOSTS", "")), environ.get("SM_CURRENT_HOST", "")
    return str(hosts.index(own)) if own in hosts and len(hosts) > 1 else None


def local_rank(environ: Mapping[str, str]) -> int:
    all_on_one_host = environ.get("DMLC_JOB_CLUSTER") == "local"
    return _first_number(environ, _LOCAL_RANK + ("DMLC_TASK_ID",) * all_on_one_host) or 0


def is_distributed(environ: Mapping[str, str]) -> bool:
    return any(name in environ for name in ("DMLC_ROLE", *_RANK[:5]))


def is_kvstore_worker(environ: Mapping[str, str]) -> bool:
    return environ.get("DMLC_ROLE") == "worker" and _byteps_rank(environ) is None


def trains(environ: Mapping[str, str]) -> bool:
    """Schedulers and parameter servers run the same script, but never return from `import mxnet`."""
    return environ.get("DMLC_ROLE") not in ("scheduler", "server")
