"""What setup.cfg cannot say: builds the timer, and installs the .pth file beside the package."""

import subprocess
import sys
import sysconfig
from pathlib import Path
from zipfile import ZipFile

from setuptools import setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py
from setuptools.command.editable_wheel import editable_wheel

TIMER = Path("mxnet_exporter/job")
HAS_TIMER = sysconfig.get_platform() == "linux-x86_64" and sys.maxsize > 2**32
# Zig's C compiler comes as a Python package, and can link against an older glibc than this machine's.
COMPILE = [
    *(
        sys.executable,
        "-m",
        "ziglang",
        "cc",
        "-target",
        "x86_64-linux-gnu.2.17",
        "-O2",
        "-flto",
        "-s",
        "-shared",
        "-fPIC",
    ),
    *("-fvisibility=hidden", "-fno-strict-aliasing", "-fexceptions", "-funwind-tables", "-Wall", "-Wextra"),
]
PATH_FILE = Path("exporter/mxnet_exporter_watch.pth")


def build_timer(root: str) -> None:
    """Without it the exporter falls back on MXNet's profiler, so a failure does not stop the install."""
    library, sources = Path(root, TIMER, "libtimer.so"), sorted(Path("exporter", TIMER, "c").glob("*.c"))
    library.unlink(missing_ok=True)  # a running job may have it mapped
    if HAS_TIMER and subprocess.run([*COMPILE, *sources, "-o", library, "-ldl", "-lpthread"], check=False).returncode:
        print("The timer could not be built. 'mxnet-exporter doctor' says what that means.", file=sys.stderr)


class Wheel(bdist_wheel):
    def get_tag(self) -> "tuple[str, str, str]":
        """The timer uses nothing of Python's, so one wheel serves them all."""
        return "py3", "none", "manylinux2014_x86_64" if HAS_TIMER else "any"


class Build(build_py):
    def run(self) -> None:
        super().run()
        self.mkpath(self.build_lib)
        self.copy_file(str(PATH_FILE), self.build_lib)
        build_timer("exporter" if self.editable_mode else self.build_lib)


class Editable(editable_wheel):
    def run(self) -> None:
        super().run()
        for wheel in Path(self.dist_dir).glob("*.editable-*.whl"):
            with ZipFile(wheel, "a") as archive:
                archive.write(PATH_FILE, PATH_FILE.name)


setup(cmdclass={"bdist_wheel": Wheel, "build_py": Build, "editable_wheel": Editable})
