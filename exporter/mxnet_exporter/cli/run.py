"""Runs a script as `python` would, with the exporter started first."""

from __future__ import annotations

import argparse
import builtins
import os
import pkgutil
import runpy
import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType, TracebackType
from typing import Callable

from ..api import mark_failed, start_with
from ..errors import InputError
from ..job.ending import is_failure
from .options import add_settings, settings_from

_launcher_modules: list[ModuleType] = []  # replaced as __main__, but still running


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "mxnet-exporter run [options] (script.py | -m module) [arguments]"
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module, as python -m does")
    parser.add_argument("script", nargs=argparse.REMAINDER, help="the script and its own arguments")
    add_settings(parser)


def run(arguments: argparse.Namespace) -> Callable[[], int]:
    command = [*(arguments.module or ()), *arguments.script]
    command = command[1:] if command[:1] == ["--"] else command
    if not command:
        raise InputError("name the script to run, as in: mxnet-exporter run train.py")
    if not arguments.module and not os.access(command[0], os.R_OK):
        hint = "Leave out 'python'." if command[0].startswith("python") else "Check the path."
        raise InputError(f"{command[0]}: there is no such script. {hint}")
    start_with(settings_from(arguments))
    return lambda: _as_main(command, bool(arguments.module))


def _as_main(command: list[str], is_module: bool) -> int:
    main = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    _launcher_modules.append(sys.modules["__main__"])
    sys.modules["__main__"], sys.argv = main, command
    run_module = runpy._run_module_as_main  # type: ignore[attr-defined]  # what python -m itself calls
    path = os.path.abspath(command[0])
    try:
        if is_module:
            _search_first(os.getcwd())
            name, sys.argv[0] = command[0], "-m"
            run_module(name)
        elif pkgutil.get_importer(path):  # a directory or a zip file
            _search_first(path)
            run_module("__main__", alter_argv=False)
        else:
            _search_first(os.path.dirname(os.path.realpath(path)))
            vars(main).update(__file__=path, __cached__=None, __loader__=SourceFileLoader("__main__", path))
            with open(path, "rb") as file:
                code = compile(file.read(), path, "exec", dont_inherit=True)
            exec(code, vars(main))
    except BaseException as error:
        if is_failure(error):
            mark_failed()
        _hide_our_frames()
        raise
    return 0


def _search_first(directory: str) -> None:
    if not getattr(sys.flags, "safe_path", sys.flags.isolated):
        sys.path[0] = directory


def _hide_our_frames() -> None:
    script_hook = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        while traceback and traceback.tb_frame.f_code is not _as_main.__code__:
            traceback = traceback.tb_next
        traceback = traceback.tb_next if traceback else None
        script_hook(kind, error.with_traceback(traceback), traceback)

    sys.excepthook = hook
