"""Installs the .pth file beside the package, which setup.cfg cannot say."""

from pathlib import Path
from zipfile import ZipFile

from setuptools import setup
from setuptools.command.build_py import build_py
from setuptools.command.editable_wheel import editable_wheel

PATH_FILE = Path("exporter/mxnet_exporter_watch.pth")


class Build(build_py):
    def run(self) -> None:
        super().run()
        self.mkpath(self.build_lib)
        self.copy_file(str(PATH_FILE), self.build_lib)


class Editable(editable_wheel):
    def run(self) -> None:
        super().run()
        for wheel in Path(self.dist_dir).glob("*.editable-*.whl"):
            with ZipFile(wheel, "a") as archive:
                archive.write(PATH_FILE, PATH_FILE.name)


setup(cmdclass={"build_py": Build, "editable_wheel": Editable})
