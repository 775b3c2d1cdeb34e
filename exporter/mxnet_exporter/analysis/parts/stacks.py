"""A job's stacks, as its tape has them."""

from __future__ import annotations

from itertools import chain
from typing import Iterable, Optional, Sequence, Tuple

from msgspec import Struct

from ...job.frames import OURS, PACKAGE, SCRIPT
from ...model.vitals import Place

_PART_OF_THEIR_CALLER = ("<listcomp>", "<genexpr>", "<dictcomp>", "<setcomp>")
_IPYTHON = "IPython.core.interactiveshell"
_PROMPTS = {("code", "raw_input"), ("pdb", "_cmdloop"), ("pdb", "interaction")}


class Frame(Struct, frozen=True, gc=False):
    file: str
    line: int
    function: str
    module: str
    origin: int
    first_line: int = 0
    offset: int = 0  # of its instruction
    loop_end: Optional[int] = None  # the offset, if it stands where a `for` takes its next item
    is_generator: bool = False
    calls_next: bool = False  # somewhere in its function
    asks: bool = False  # its line calls `input`
    is_loader: bool = False  # it is a method by which a DataIter or a DataLoader gives batches
    loop: Optional[Tuple[int, int, int, int]] = None  # the innermost `for` that it is in, as job/frames.py has it

    @property
    def code(self) -> tuple[str, str, int]:
        return self.file, self.function, self.first_line

    @property
    def package(self) -> str:
        return self.module.partition(".")[0]


Stack = Tuple[Frame, ...]  # innermost first


def functions_in(frames: Iterable[Frame]) -> set[tuple[str, str]]:
    return {(frame.module, frame.function) for frame in frames}


def is_at_a_prompt(stack: Stack, shell: str) -> bool:
    """Of the main thread."""
    functions = functions_in(stack)
    if shell == "ipython" and (_IPYTHON, "run_cell_async") not in functions:
        return True
    return (shell == "python" and not stack) or not _PROMPTS.isdisjoint(functions)


def place_in(stack: Stack, own_package: str | None = None) -> Place | None:
    """The innermost line of the user's own. If the loop is a package's, as a trainer's is, so is that package."""
    own = (at for at, one in enumerate(stack) if one.origin == SCRIPT or one.package == own_package)
    at = next(chain(own, (at for at, one in enumerate(stack) if one.origin == PACKAGE)), None)
    return None if at is None else named_place(stack[at:])


def named_place(frames: Sequence[Frame | Place]) -> Place:
    """That of the first. A comprehension has the name of the function that it is in."""
    names = (one.function for one in frames if one.file == frames[0].file)
    function = next((name for name in names if name not in _PART_OF_THEIR_CALLER), frames[0].function)
    return Place(frames[0].file, frames[0].line, function)


def stack_text(title: str, stack: Stack) -> str:
    """In the form that Python's own faulthandler writes."""
    lines = (f'  File "{one.file}", line {one.line} in {one.function}\n' for one in stack if one.origin != OURS)
    return f"{title} (most recent call first):\n{''.join(lines)}"


def threads_text(threads: Iterable[tuple[int, str, Stack]], first: int | None = None) -> str:
    ordered = sorted(threads, key=lambda thread: thread[0] != first)
    return "\n".join(stack_text(f"Thread {name}", stack) for _, name, stack in ordered)
