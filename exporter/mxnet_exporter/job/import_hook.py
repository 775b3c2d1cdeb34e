"""Waits for the script's own `import mxnet`, so that what it sets before that import still counts."""

import sys
from contextlib import suppress
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Callable, Optional


class OnMxnetImport:
    def __init__(self, callback: Callable[[Any], None]) -> None:
        self._callback = callback
        if "mxnet" in sys.modules:
            callback(sys.modules["mxnet"])
        else:
            sys.meta_path.insert(0, self)

    def cancel(self) -> None:
        with suppress(ValueError):
            sys.meta_path.remove(self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Optional[ModuleSpec]:
        if name != "mxnet":
            return None
        finders = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        loader: Any = spec and spec.loader
        if hasattr(loader, "exec_module"):
            execute = loader.exec_module

            def execute_and_tell(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == "mxnet" and self in sys.meta_path:
                    self.cancel()
                    self._callback(module)

            loader.exec_module = execute_and_tell
        return spec
