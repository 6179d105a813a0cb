"""Reads a CSV of IK targets by the names in its header."""

import array
import csv
import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from robokit_ros.errors import InputError
from robokit_ros.lanes.jit import Array

_POSE_COLUMNS = ("x", "y", "z", "qx", "qy", "qz", "qw")
_HEADER_WITHIN = 50  # lines; titles and comments may come first


def read_targets(
    path: Path, tips: Sequence[str], joints: Sequence[str], needs_orientation: bool
) -> tuple[Array, Array | None]:
    """(B, tips, 7) targets, and (B, dof) seeds if the file has them."""
    prefixes = [""] if len(tips) == 1 else [f"{tip}." for tip in tips]
    pose_names = [(prefix + column).lower() for prefix in prefixes for column in _POSE_COLUMNS]
    try:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            line, header, delimiter = _find_header(file, pose_names)
            names = [name for name in pose_names if needs_orientation or name.rpartition(".")[2][0] != "q"]
            has_seeds = any(joint.lower() in header for joint in joints)
            names += [joint.lower() for joint in joints] * has_seeds
            if wrong := [name for name in names if header.count(name) != 1]:
                raise InputError(f"line {line}: the header must have each of these columns once: {', '.join(wrong)}")
            values = _read_rows(csv.reader(file, delimiter=delimiter, skipinitialspace=True), header, names, line)
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None
    targets = np.tile([0.0, 0, 0, 0, 0, 0, 1], (len(values), len(tips), 1))
    width = 7 if needs_orientation else 3
    targets[..., :width] = values[:, : width * len(tips)].reshape(len(values), len(tips), width)
    return targets, values[:, width * len(tips) :] if has_seeds else None


def _find_header(lines: Iterator[str], names: list[str]) -> tuple[int, list[str], str]:
    for number, line in enumerate(itertools.islice(lines, _HEADER_WITHIN), 1):
        for delimiter in ",;\t| ":
            cells = next(csv.reader([line.lstrip("# ")], delimiter=delimiter, skipinitialspace=True), [])
            header = [cell.strip().lower() for cell in cells]
            if set(names[:3]) <= set(header):
                return number, header, delimiter
    raise InputError(f"found no header with the columns {' '.join(names)}; the file must be UTF-8 text")


def _is_comment(row: list[str], columns: list[int]) -> bool:
    """A whole row may start with a label such as #1, or with a spreadsheet's #DIV/0!, and must not vanish."""
    mark, after = row[0][:1], row[0][1:2]
    return mark == "#" and (len(row) <= max(columns) or after == " " or (0 in columns and not after.isalpha()))


def _read_rows(reader: Iterator[list[str]], header: list[str], names: list[str], header_line: int) -> Array:
    columns, values = [header.index(name) for name in names], array.array("d")
    width = len(list(itertools.dropwhile(lambda name: not name, reversed(header))))
    for line, row in enumerate(reader, header_line + 1):
        if not "".join(row).strip() or _is_comment(row, columns):
            continue
        if len(row) <= max(columns) or any(map(str.strip, row[width:])):
            raise InputError(f"line {line} has {len(row)} cells, and the header {width}; decimal commas can cause that")
        try:
            values.extend([float(row[column].strip() or math.nan) for column in columns])
        except ValueError as error:
            raise InputError(f"line {line}: {error}; numbers need a decimal point and no unit") from None
    if not values:
        raise InputError("there is no target below the header")
    return np.frombuffer(values).reshape(-1, len(names))
