"""Checks that this build of MXNet is laid out as c/mxnet.h says, and finds the places for the hooks.

It changes nothing. Above all it makes no array, which would start the engine before the script has set it up.
"""

import ctypes
import struct
from contextlib import suppress
from typing import Any, Dict, Iterator, List, NamedTuple, Tuple

from .peek import Peek, Unreadable

_VERSIONS = ("1.6.", "1.7.", "1.8.", "1.9.", "2.0.0b")
_ENGINES = ("6engine23ThreadedEnginePerDevice", "6engine11NaiveEngine", "6engine20ThreadedEnginePooled")
_EXECUTORS = (
    *("4exec16FComputeExecutor", "4exec18FComputeExExecutor"),
    *("4exec23StatefulComputeExecutor", "4exec25StatefulComputeExExecutor"),
)
_STORAGE = "11StorageImpl"
_ENGINE_METHODS = {4: "NewOperator", 6: "Push", 7: "PushAsync", 14: "PushSync"}
_OPERATOR_INDEX, _TABLE_ENTRY = 152, 40  # the second is a std::function, and whether it is set
_LOAD, _WRITABLE = 1, 2  # in ELF
_LIBC = ctypes.CDLL(None)


class UnknownBuild(Exception):
    """Says how it differs."""


class Layout(NamedTuple):
    blob_size: int
    array_size: int
    shape_size: int
    node_inputs: int
    is_version_2: bool


class Entry(NamedTuple):
    """Of one of MXNet's tables of operators."""

    function: int
    operator: str
    name_address: int


class Build(NamedTuple):
    layout: Layout
    tables: Dict[str, List[Entry]]
    engines: List[int]  # these three are tables of virtual methods
    executors: List[int]
    storage: int


class _Symbol(ctypes.Structure):
    _fields_ = [
        ("file", ctypes.c_char_p),
        ("base", ctypes.c_size_t),
        ("name", ctypes.c_char_p),
        ("at", ctypes.c_size_t),
    ]


def examine(mx: Any, tables: List[str]) -> Build:
    if not mx.__version__.startswith(_VERSIONS):
        raise UnknownBuild(f"it knows MXNet 1.6 to 1.9 and 2.0.0b1, and this is {mx.__version__}")
    with Peek() as peek:
        try:
            return _Examination(mx, peek).build(tables)
        except Unreadable:
            raise UnknownBuild("its C++ objects differ from the official wheels', as in a build from source") from None


def _require(condition: object, difference: str) -> None:
    if not condition:
        raise UnknownBuild(difference)


def _symbol_at(address: int) -> _Symbol:
    found = _Symbol()
    _LIBC.dladdr(ctypes.c_void_p(address), ctypes.byref(found))
    return found


def _places(data: bytes, form: str, value: int) -> Iterator[int]:
    wanted = struct.pack(form, value)
    at = data.find(wanted)
    while at >= 0:
        if not at % 8:
            yield at
        at = data.find(wanted, at + 1)


class _Examination:
    def __init__(self, mx: Any, peek: Peek) -> None:
        self._mx, self._library, self._peek = mx, mx.base._LIB, peek
        self._is_version_2 = mx.__version__.startswith("2")
        self._base = _symbol_at(self._address_of("NNListUniqueOps")).base

    def build(self, wanted: List[str]) -> Build:
        operators = self._operators()
        layout = Layout(*self._array_layout(), self._node_inputs(), self._is_version_2)
        tables = self._attribute_tables(len(operators))
        engines = [self._methods(name, _ENGINE_METHODS) for name in _ENGINES]
        executors = [self._methods(name, {3: "Run", 4: "exec_type"}) for name in _EXECUTORS]
        storage = self._methods("7storage" * self._is_version_2 + _STORAGE, {0: "Alloc", 2: "Free", 3: "DirectFree"})
        entries = {name: list(self._entries(tables[name], name, operators)) for name in wanted if name in tables}
        return Build(layout, entries, engines, executors, storage)

    def _address_of(self, symbol: str) -> int:
        with suppress(AttributeError):
            return ctypes.cast(self._library[symbol], ctypes.c_void_p).value or 0
        return 0

    def _operators(self) -> Dict[int, int]:
        """Their addresses, by their places in the tables."""
        count, handles = ctypes.c_uint(), ctypes.POINTER(ctypes.c_size_t)()
        _require(
            not self._library["NNListUniqueOps"](ctypes.byref(count), ctypes.byref(handles)), "it lists no operators"
        )
        operators = {self._peek.values(one + _OPERATOR_INDEX, "I")[0]: one for one in handles[: count.value]}
        if sorted(operators) != list(range(count.value)):
            raise Unreadable("the operators have no numbers")
        return operators

    def _array_layout(self) -> Tuple[int, int, int]:
        """An empty array has no type and no storage, and ends with a pointer to its own shape."""
        blob, array, shape = (144, 312, 80) if self._is_version_2 else (112, 224, 48)
        handle = ctypes.c_void_p()
        self._library["MXNDArrayCreateNone"](ctypes.byref(handle))
        try:
            start = handle.value or 0
            dtype, _, storage = self._peek.values(start + 24 + shape, "iii")
            own_shape = self._peek.word(start + array - 24) - (start + array - blob)
        finally:
            self._library["MXNDArrayFree"](handle)
        _require((dtype, storage, own_shape) == (-1, -1, 16), "its arrays are laid out in another way")
        return blob, array, shape

    def _node_inputs(self) -> int:
        """Where a node lists its inputs, just after its subgraphs."""
        peek, data = self._peek, self._mx.sym.var("data")
        symbol = self._mx.sym.clip(data, a_min=1, a_max=7, name="node")
        node, source = (peek.word(peek.word(one.handle.value)) for one in (symbol, data))
        attributes = {peek.string(pair + 8): peek.string(pair + 16) for pair in peek.map_nodes(node + 16, 100)}
        facts = peek.string(peek.word(node)), peek.string(node + 8), attributes.get("a_max")
        _require(facts == ("clip", symbol.name, "7"), "its nodes are laid out in another way")
        for offset in range(96, 192, 8):
            *subgraphs, begin, end = peek.values(node + offset - 24, "5Q")
            if not any(subgraphs) and end - begin == 24 and peek.word(begin) == source:
                return offset
        raise UnknownBuild("its nodes list their inputs in another way")

    def _static_data(self) -> Iterator[Tuple[int, bytes]]:
        """In pieces that overlap, so that little is held at once."""
        headers, _, _, _, size, count = self._peek.values(self._base + 32, "QQIHHH")
        for number in range(count):
            kind, flags, _, start, _, _, length = self._peek.values(self._base + headers + number * size, "IIQQQQQ")
            if kind == _LOAD and flags & _WRITABLE:
                start, end = self._base + start // 8 * 8, self._base + start + length
                for piece in range(start, end, 1 << 16):
                    yield piece, self._peek.bytes(piece, min((1 << 16) + 8, end - piece))

    def _attribute_tables(self, operators: int) -> Dict[str, int]:
        """nnvm's manager has the number of operators, and then the tables by name. Not every build exports it."""
        peek = self._peek
        for start, data in self._static_data():
            for at in _places(data, "I", operators):
                with suppress(Unreadable):
                    tables = {peek.string(node + 8): node + 16 for node in peek.map_nodes(start + at + 8, 1000)}
                    if "FCompute<cpu>" in tables:
                        return tables
        raise UnknownBuild("its tables of operators are not where they should be")

    def _entries(self, holder: int, name: str, operators: Dict[int, int]) -> Iterator[Entry]:
        peek = self._peek
        table = peek.word(peek.word(holder) + 8)
        begin, end = peek.values(table + 8, "QQ")
        is_sound = not (end - begin) % _TABLE_ENTRY and 0 <= end - begin <= _TABLE_ENTRY * len(operators)
        _require(is_sound and peek.string(table) == name, f"its table {name} is laid out in another way")
        for index, (manager, invoker, level) in enumerate(
            struct.iter_unpack("16xQQi4x", peek.bytes(begin, end - begin))
        ):
            if level and manager and invoker:
                yield Entry(begin + index * _TABLE_ENTRY, peek.string(operators[index]), peek.word(operators[index]))

    def _methods(self, name: str, expected: Dict[int, str]) -> int:
        """A class's table of virtual methods. Where the build names its functions, they are checked too."""
        mangled = f"N5mxnet{name}E"
        table = self._address_of(f"_ZTV{mangled}") or self._search_for_class(mangled)
        for place, method in expected.items():
            function = self._peek.word(table + 16 + 8 * place)
            found = _symbol_at(function)
            symbol = (found.name or b"").decode() if found.at == function else ""
            is_expected = not symbol or f"{len(method)}{method}E" in symbol
            if symbol and method == "PushAsync":
                is_expected &= ("CallbackOnStart" in symbol) == self._is_version_2
            _require(found.base == self._base, "another library has hooked its engine already")
            _require(is_expected, f"its method {method} is not the one that we know")
        return table + 16

    def _search_for_class(self, mangled: str) -> int:
        """By its type information, which has its name, and to which its table points."""
        peek, name = self._peek, mangled.encode() + b"\0"
        pieces = list(self._static_data())
        derived = self._address_of("_ZTVN10__cxxabiv120__si_class_type_infoE") + 16
        for information in (start + at for start, data in pieces for at in _places(data, "Q", derived)):
            with suppress(Unreadable):
                if peek.bytes(peek.word(information + 8), len(name)) == name:
                    users = (start + at - 8 for start, data in pieces for at in _places(data, "Q", information))
                    for table in (table for table in users if not peek.word(table)):
                        return table
        raise UnknownBuild("the classes of its engine cannot be found")
