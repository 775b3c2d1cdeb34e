"""Every Python under `mxnet-exporter watch` runs this, also a Python 2.

It waits for `import mxnet`, loads nothing until then, and hands over to the user's own sitecustomize.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401


_PACKAGE = "_mxnet_exporter"  # the job may have another release installed, under the usual name
_FOLDER = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))


class MxnetExporterWatch:
    _module = sys.modules[__name__]  # Python 2 would clear it once it has left sys.modules
    _searching = False

    def find_spec(self, name, path=None, target=None):
        # type: (str, Any, Any) -> Any
        if name != "mxnet" or self._searching:
            return None
        self._searching = True  # another hook may ask all the finders too
        try:
            specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next((found for found in specs if found), None)  # type: Any
        finally:
            self._searching = False
        execute = getattr(spec and spec.loader, "exec_module", None)  # type: Any

        def execute_and_follow(module):
            # type: (Any) -> None
            execute(module)
            if module.__name__ == name and self in sys.meta_path:
                self.follow()

        if execute:
            spec.loader.exec_module = execute_and_follow
        return spec

    def find_module(self, name, path=None):
        # type: (str, Any) -> None
        if name == "mxnet":  # only Python 2 asks this way
            self.follow()

    def follow(self, arguments=None):
        # type: (Any) -> None
        if sys.version_info < (3, 6):
            os.write(2, b"mxnet-exporter: this process is not followed, since its Python is older than 3.6\n")
            return
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        package = sys.modules.setdefault(_PACKAGE, type(sys)(_PACKAGE))
        package.__path__ = [_FOLDER]
        try:
            __import__(_PACKAGE + ".job.follow", fromlist=["follow"]).follow(arguments)
        except (ImportError, SyntaxError) as error:
            os.write(2, ("mxnet-exporter: this process is not followed, and goes on: %r\n" % error).encode())


def _step_aside():
    # type: () -> None
    here = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    sys.path_importer_cache.pop(here, None)
    if os.environ.get("MXNET_WATCH_FILE") and "MxnetExporterWatch" not in [type(one).__name__ for one in sys.meta_path]:
        sys.meta_path.insert(0, MxnetExporterWatch())
    del sys.modules["sitecustomize"]
    __import__("sitecustomize")  # if the user has none, `site` expects the ImportError


_step_aside()
