"""Live Prometheus metrics for Apache MXNet training. Importing this starts nothing."""

from .api import Exporter, phase, start, step
from .errors import InputError

__version__ = "0.1.0"
__all__ = ["Exporter", "InputError", "phase", "start", "step"]
