"""The profile of an aggregate table."""

from __future__ import annotations

from ..analysis.detect.diagnoses import diagnosed
from ..analysis.stats.profile import profile_of
from ..analysis.stats.tallies import add_to
from ..analysis.stats.totals import Totals
from ..model.records import API_SECTION, OPERATOR_SECTIONS, Row, Table
from ..model.report import OPERATORS, Memory, Profile, UserRange
from ..model.window import OWN_PREFIX

ROWS_MISSING = "Rows are missing: the table is cut short or damaged, so totals cover only the rest."
PROFILE_OPERATORS = (
    "Profile with profile_imperative=True and profile_symbolic=True, and call mx.nd.waitall() before the dump."
)
_OLD_HEADER = (
    "Operator calls and total times may be doubled: MXNet 1.2 to 1.5 count each call twice, and this table has their "
    "header. They are shown as printed."
)
_ALL_EVEN = "Every operator's count is even. If this table is from MXNet 1.5, calls and total times are doubled."


def profile_of_table(source: str, table: Table) -> Profile:
    totals, ranges = Totals(), []
    for row in sorted(table.rows, key=lambda row: -row.total):
        if row.section in OPERATOR_SECTIONS:
            if not row.name.startswith(OWN_PREFIX):
                add_to(totals.operators, row.name, row.count, row.total, row.longest)
        elif row.section != API_SECTION:
            seconds = row.total if _is_duration(row) else None
            ranges.append(UserRange(row.section.split(",frame")[0], row.name, row.count, seconds))
        elif not row.name.startswith("MXNet C API"):
            add_to(totals.c_api, row.name, row.count, row.total)
    profile = profile_of(totals, source, "table")
    profile.memory, profile.ranges = [Memory(row.device, row.highest) for row in table.memory], ranges
    all_even = bool(profile.operators) and not any(row.calls % 2 for row in profile.operators)
    if table.old_header and profile.operators:
        profile.warn(_OLD_HEADER, OPERATORS)
    elif all_even:
        profile.warn(_ALL_EVEN, OPERATORS)
    if table.incomplete:
        profile.incomplete = True
        profile.warn(ROWS_MISSING, OPERATORS)
    elif not profile.operators:
        profile.warn(f"The table holds no operator. {PROFILE_OPERATORS}")
    if table.rounded:
        profile.warn("MXNet's JSON tables keep only 4 significant digits.", OPERATORS)
    return diagnosed(profile)


def _is_duration(row: Row) -> bool:
    """A counter is printed like a task, but with half its range where the mean should be."""
    return abs(row.mean * row.count - row.total) <= 2e-3 * row.total + 1e-7 * row.count
