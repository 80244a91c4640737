"""Tables of results as plain values and as text."""

import math
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from astropy.table import QTable

_BOUNDS = {
    "is_upper_bound": {"pvalue": "<", "pvalue_global": "<", "qvalue": "<", "sigma": ">"},
    "local_is_upper_bound": {"pvalue_local": "<"},
}


def plain_rows(table: "QTable") -> list[dict[str, Any]]:
    """Each row in Python's own types, without units. What is masked or not finite is None."""
    columns = {name: getattr(table[name], "value", table[name]).tolist() for name in table.colnames}
    return [{name: plain(values[row]) for name, values in columns.items()} for row in range(len(table))]


def plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def format_cell(value: Any, column: str) -> str:
    """As many digits as a reader of that column needs."""
    if isinstance(value, list):
        return ", ".join(format_cell(item, column) for item in value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return "" if value is None else str(value)
    if column.endswith("_error") or column.startswith(("pvalue", "qvalue")):
        return f"{value:.2g}"
    if column.startswith(("sigma", "log_")) or column.endswith("statistic"):
        return f"{value:.2f}"
    return f"{value:.5g}" if column in ("position", "x", "y") else f"{value:.4g}"


def text_rows(table: "QTable") -> list[dict[str, str]]:
    """Formatted cells, in which a p-value that is only a bound says so."""
    rows = []
    for row in plain_rows(table):
        signs = {name: sign for flag, own in _BOUNDS.items() if row.get(flag) for name, sign in own.items()}
        rows.append(
            {name: signs.get(name, "") + format_cell(row[name], name) for name in shown_columns(table)}
        )
    return rows


def shown_columns(table: "QTable") -> list[str]:
    return [name for name in table.colnames if name not in _BOUNDS]
