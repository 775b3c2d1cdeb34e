"""Starts the bundle's own exporter, on Python 3.6 or later."""

import os
import sys
from importlib import import_module

bundle = os.path.dirname(os.path.abspath(__file__))
version = f"python{sys.version_info.major}.{sys.version_info.minor}"
if not os.path.isdir(os.path.join(bundle, version)):
    sys.exit(f"mxnet-exporter: this bundle was not built for {version}")
sys.path[:1] = [os.path.join(bundle, "package"), os.path.join(bundle, version)]
sys.exit(import_module("mxnet_exporter.cli.main").main())
