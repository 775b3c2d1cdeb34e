"""The profile of an aggregate table."""

from __future__ import annotations

from ..read.records import API_SECTION, OPERATOR_SECTIONS, Row, Table
from ..window import OWN_PREFIX
from .findings import complete
from .model import Memory, Profile, UserRange, operator_row

ROWS_MISSING = "Rows are missing"


def profile_of_table(source: str, table: Table) -> Profile:
    profile = Profile(source, "table", memory=[Memory(row.device, row.highest) for row in table.memory])
    for row in sorted(table.rows, key=lambda row: -row.total):
        if row.section in OPERATOR_SECTIONS:
            if not row.name.startswith(OWN_PREFIX):
                profile.operators.append(operator_row(row.name, None, row.count, row.total, row.longest, None))
        elif row.section != API_SECTION:
            seconds = row.total if _is_duration(row) else None
            profile.ranges.append(UserRange(row.section.split(",frame")[0], row.name, row.count, seconds))
        elif not row.name.startswith("MXNet C API"):
            profile.c_api.append(UserRange("", row.name, row.count, row.total))
    all_even = bool(profile.operators) and not any(row.calls % 2 for row in profile.operators)
    if table.old_header and profile.operators:
        profile.warnings.append(
            "Operator calls and total times may be doubled: MXNet 1.2 to 1.5 count each call twice, and this "
            "table has their header. They are shown as printed."
        )
    elif all_even:
        profile.warnings.append(
            "Every operator's count is even. If this table is from MXNet 1.5, calls and total times are doubled."
        )
    if table.incomplete:
        profile.warnings.append(f"{ROWS_MISSING}: the table is cut short or damaged, so totals cover only the rest.")
    if table.rounded:
        profile.warnings.append("MXNet's JSON tables keep only 4 significant digits.")
    return complete(profile, [])


def _is_duration(row: Row) -> bool:
    """A counter is printed like a task, but with half its range where the mean should be."""
    return abs(row.mean * row.count - row.total) <= 2e-3 * row.total + 1e-7 * row.count
