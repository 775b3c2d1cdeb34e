"""What goes into MXNet once the script has imported it: the timer or the profiler, and the hooks."""

import ctypes
import sys
from typing import TYPE_CHECKING, Any, Callable, Dict, List, Optional, Tuple

from .destination import Destination
from .events import Events
from .faults import belongs_to_script, ours, suppress_ours
from .health import Part
from .hooks import table
from .hooks.copies import Reasons
from .hooks.lifetime import LifetimeHooks
from .hooks.patches import Patches
from .marks import Marks
from .native import LOOK_UP, Portable
from .recorder import Recorder
from .timer.build_check import UnknownBuild
from .timer.timer import Timer

if TYPE_CHECKING:
    from .hooks.census import Census
    from .profiler.profiling import Profiling
    from .recording import Recording

_FALLBACK = (
    "The timer is off, since {}. MXNet's profiler takes its place: calls that MXNet runs in bulk count as (bulked), "
    "layers are known only by order, and bytes copied are not counted."
)
_OWN_EXCHANGES = {"horovod.mxnet": "Horovod", "byteps.mxnet": "BytePS"}


class Attachment:
    def __init__(self, mx: Any, recording: "Recording", patches: Patches) -> None:
        self.mx = mx
        self.timer: Optional[Timer] = None
        self.profiling: Optional[Profiling] = None
        self.tickers: List[Tuple[Part, Callable[[Events, Dict[str, Any]], None]]] = []
        self._recording, self._patches, self._options = recording, patches, recording.options
        self._census: Optional[Census] = None
        self.wants_census = False

    def install(self, native: Portable, destination: Destination, is_late: bool) -> None:
        """A part that cannot be set up stays off. So does one that an exception of the script's cut short."""
        recording, scripts = self._recording, None
        steps: List[Tuple[str, Callable[[], None]]] = [
            ("timer", lambda: self._install_timer(native, is_late)),
            ("profiler", lambda: self._install_profiler(native, destination, is_late)),
            ("steps", lambda: self._install_hooks(native, recording.recorder, is_late)),
            ("user_ranges", self._install_user_ranges),
            ("out_of_memory", self._install_out_of_memory),
        ]
        for name, install in steps:
            try:
                install()
            except BaseException as error:
                scripts = error if belongs_to_script(error) else scripts
                recording.part(name).failed("its set-up was interrupted" if error is scripts else error, for_good=True)
        if scripts:
            raise scripts

    def _install_timer(self, native: Portable, is_late: bool) -> None:
        if self._options["uses_profiler"]:
            return
        part, has_arrays = self._recording.part("timer"), False
        if is_late and not Timer.is_installed():
            from .profiler.contexts import find_existing

            has_arrays = find_existing(self.mx).arrays
        try:
            self.timer = Timer.of(self.mx, native, has_arrays)
        except UnknownBuild as difference:
            return part.stood_aside(_FALLBACK.format(difference))
        if self._options["layers"] != "off" and self.timer.knows_layers:
            self._recording.recorder.text = self.timer.text
        if not self.timer.sees_all_memory and self._options["mode"] != "light":
            self._recording.say("started after arrays were allocated: memory figures leave those out")

    def _install_profiler(self, native: Portable, destination: Destination, is_late: bool) -> None:
        if not self.timer:
            from .profiler.profiling import Profiling

            self.profiling = Profiling(self.mx, self._recording, native, destination)
            self.tickers.append((self._recording.part("profiler"), self.profiling.tick))
            self.profiling.attach(self._patches, is_late)

    def _install_hooks(self, native: Portable, recorder: Recorder, is_late: bool) -> None:
        mx, recording = self.mx, self._recording
        recorder.marks = Marks(mx, native.library) if hasattr(mx.base._LIB, "MXEnginePushSyncND") else None
        reasons = Reasons(mx, recorder, recording.part("copies")) if self.timer else None
        for row in table.rows(mx, recorder, LifetimeHooks(recorder, recording.tell), reasons):
            self._patches.wrap(*row)
        recording.tell("has_mkldnn", bool(getattr(mx.runtime.Features().get("MKLDNN"), "enabled", False)))
        getenv = ctypes.CDLL(None)["getenv"]  # ps-lite sets the variable from C, so os.environ lacks it
        getenv.restype = ctypes.c_char_p
        if is_late and (getenv(b"DMLC_RANK") or b"").isdigit():
            recording.tell("kvstore_rank", int(getenv(b"DMLC_RANK")))
        if mx.__version__.startswith("1.") and mx.nd.NDArray.__base__.__module__.startswith("mxnet._ctypes"):
            self.tickers.append((recording.part("census"), self._tick_census))

    def _tick_census(self, events: Events, requests: Dict[str, Any]) -> None:
        if self._census:
            self._census.tick(events, requests)
        elif requests.get("census"):
            self.wants_census, self._recording.recorder.flags[LOOK_UP] = True, 1

    def load_census(self) -> None:
        """On the script's thread, since ours import nothing. Most jobs never need it."""
        try:
            from .hooks.census import Census

            self._census = self._census or Census(self.mx, self._recording.recorder, self._recording.part("census"))
        except Exception as error:
            self._recording.part("census").failed(ours(error))

    def _install_user_ranges(self) -> None:
        if self._options["user_ranges"]:
            from .hooks.user_ranges import UserRanges

            part = self._recording.part("user_ranges")
            ranges = UserRanges(self._recording.recorder, part, self._options["max_names"])
            self.tickers.append((part, ranges.tick))
            for row in ranges.rows(self.mx.profiler, with_ranges=bool(self.timer)):
                self._patches.wrap(*row)

    def _install_out_of_memory(self) -> None:
        if self.mx.runtime.Features().is_enabled("CUDA"):
            from .hooks.out_of_memory import OutOfMemoryHook

            recording = self._recording
            hook = OutOfMemoryHook(self.mx, recording.recorder, recording.part("out_of_memory"), recording.ask_for_gpus)
            self._patches.wrap(self.mx.base._LIB, "MXGetLastError", hook.last_error)

    def turn_on(self, is_open: bool) -> None:
        """Until its tape is open, a process only keeps totals."""
        options = self._options
        if self.timer:
            has_layers = self._recording.recorder.text is not None
            self.timer.turn_on(
                is_open and options["mode"] != "light", has_layers, options["watched"], options["allowance"]
            )
        elif self.profiling and is_open:
            self.profiling.begin()

    def facts(self) -> Dict[str, Any]:
        recorder = self._recording.recorder
        facts = {"mxnet_version": self.mx.__version__, "source": "timer" if self.timer else "profiler"}
        facts["has_stamps"] = bool(recorder.marks and recorder.marks.has_stamps)
        facts["has_layers"] = bool(recorder.text or recorder.on_symbol)
        if self.timer:
            exchanges = [name for module, name in _OWN_EXCHANGES.items() if module in sys.modules]
            facts["uncounted_copies"] = self.timer.uncounted_copies + exchanges
            facts["sees_all_memory"] = self.timer.sees_all_memory
        return facts

    def in_child(self) -> None:
        if self._census:
            self._census.close()
        if self.profiling:
            self.profiling.in_child()

    def turn_off(self) -> None:
        if self.timer:
            self.timer.turn_off()
        if self._census:
            self._census.close()
        if self.profiling:
            with suppress_ours():
                self.profiling.close()
