"""All that we wrap. Nothing goes into a class of the script's, which it may pickle by value."""

from importlib import import_module
from types import FunctionType
from typing import Any, Iterator, Optional, Tuple

from ..frames import with_subclasses
from ..recorder import VALUES_READ, WAITED_FOR, Recorder
from . import autograd, data, naming, setup
from .copies import BY_DIRECTION, CHECKPOINT, GRADIENTS, GRAPH, INPUT, PARAMETERS, RECORDED, Reasons
from .gluon import GluonHooks
from .lifetime import LifetimeHooks
from .module import ModuleHooks
from .patches import Wrap

Row = Tuple[Any, str, Wrap]

_FILES = ("Save", "Load", "LoadFromBuffer", "SaveRawBytes", "LoadFromRawBytes")


def _defining(base: type, *names: str) -> Iterator[Tuple[type, str]]:
    own = (kind for kind in with_subclasses(base) if kind.__module__.startswith("mxnet."))
    return ((kind, name) for kind in own for name in names if isinstance(vars(kind).get(name), FunctionType))


def rows(mx: Any, recorder: Recorder, lifetime: LifetimeHooks, reasons: Optional[Reasons]) -> Iterator[Row]:
    """A function of the library is wrapped where scripts import its caller by name."""
    library, array, executor, gluon = mx.base._LIB, mx.nd.NDArray, mx.executor.Executor, GluonHooks(mx, recorder)
    yield from ((*place, gluon.block) for place in _defining(mx.gluon.Block, "__call__"))  # use_np copies it
    yield mx.gluon.rnn.rnn_layer._RNNLayer, "__call__", gluon.recurrent_layer
    yield mx.gluon.HybridBlock, "_call_cached_op", gluon.cached_graph
    yield from ((mx.gluon.Trainer, name, gluon.trainer) for name in ("step", "update"))
    yield mx.autograd._RecordingStateScope, "__enter__", autograd.scope(recorder)
    yield library, "MXAutogradBackwardEx", autograd.backward(recorder)
    yield executor, "backward", autograd.backward(recorder)
    yield library, "MXNDArrayWaitAll", autograd.read(recorder, WAITED_FOR, None)
    yield array, "wait_to_read", autograd.read(recorder, WAITED_FOR, None)
    yield array, "asnumpy", autograd.read(recorder, VALUES_READ, reasons)
    yield from ((*place, data.fetch(recorder)) for place in _defining(mx.io.DataIter, "next", "__next__", "iter_next"))
    yield from ((*place, data.loader(recorder)) for place in _defining(mx.gluon.data.DataLoader, "__iter__"))
    if hasattr(mx, "module"):  # in version 2 an executor is a thin cover over Gluon's cached operator
        modules = ModuleHooks(recorder)
        yield mx.module.Module, "forward", modules.forward
        yield mx.module.Module, "update", modules.update
        yield mx.module.Module, "init_optimizer", lifetime.trainer
        yield executor, "forward", modules.bare_executor
        yield mx.module.base_module, "next", data.fetch(recorder)  # as `fit` takes batches from any iterator
        yield mx.module.base_module, "enumerate", data.enumeration(recorder, mx.io.DataIter)  # and `score`
    yield library, "MXSymbolCreateFromFile", naming.load
    yield from ((kind, "__init__", naming.constructor(mx)) for kind in (mx.gluon.SymbolBlock, executor))
    yield mx.optimizer.Optimizer, "__init__", lifetime.optimizer
    yield mx.gluon.Trainer, "__init__", lifetime.trainer
    yield mx.kvstore.KVStore, "__init__", lifetime.kvstore
    yield from ((*place, lifetime.graph) for kind in (executor, mx.nd.CachedOp) for place in _defining(kind, "__del__"))
    child = import_module("multiprocessing.popen_fork").Popen
    yield from ((child, name, lifetime.worker) for name in ("poll", "kill") if hasattr(child, name))
    yield from ((owner, name, setup.setup(recorder, what)) for owner, name, what in _setting_up(mx))
    if reasons:
        yield from _copying(mx, reasons)


def _setting_up(mx: Any) -> Iterator[Tuple[Any, str, str]]:
    yield mx.gluon.Block, "load_parameters", setup.LOADED
    yield mx.gluon.HybridBlock, "_build_cache", setup.COMPILED
    if hasattr(mx, "module"):
        yield mx.gluon.ParameterDict, "load", setup.LOADED
        yield from ((module, "load_checkpoint", setup.LOADED) for module in (mx.model, mx.module.module))
        yield from ((mx.sym.Symbol, name, setup.BOUND) for name in ("bind", "simple_bind"))
        yield mx.module.Module, "bind", setup.BOUND
        yield mx.module.Module, "reshape", setup.RESHAPED
        yield from ((mx.module.Module, name, setup.FILLED) for name in ("init_params", "set_params"))
        yield mx.module.BucketingModule, "switch_bucket", setup.BUCKETED


def _copying(mx: Any, reasons: Reasons) -> Iterator[Row]:
    library, store, has_gpus = mx.base._LIB, mx.kvstore.KVStore, mx.runtime.Features().is_enabled("CUDA")
    yield mx.nd.NDArray, "_sync_copyfrom", reasons.because(INPUT)
    copying = reasons.because(BY_DIRECTION, RECORDED if has_gpus else None)
    yield from ((*place, copying) for place in _defining(mx.nd.NDArray, "copyto"))
    usual = [(store, name, PARAMETERS) for name in ("init", "broadcast")]
    usual += [(store, name, GRADIENTS) for name in ("push", "pull", "pushpull", "row_sparse_pull")]
    usual += [(library, f"MXNDArray{name}", CHECKPOINT) for name in _FILES]
    usual += [(library, f"MX{name}", GRAPH) for name in ("AutogradBackwardEx", "ExecutorForward", "ExecutorBackwardEx")]
    for owner, name, reason in usual:
        if hasattr(owner, name) and (has_gpus or reason != GRAPH):
            yield owner, name, reasons.because(reason)
