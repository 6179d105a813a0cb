"""Reads g2o and TORO files. Errors name the line, and no constraint is skipped in silence."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from robokit_ros.errors import InputError
from robokit_ros.inputs import refuse_rows
from robokit_ros.lanes.jit import Array
from robokit_ros.lie.groups import SE3
from robokit_ros.pose_graph.factors.registry import KINDS
from robokit_ros.pose_graph.files.formats import OFFSET_TAG, QUATERNION_TO_RADIANS, LineFormat
from robokit_ros.pose_graph.model import edges as table
from robokit_ros.pose_graph.model.contents import G
from robokit_ros.pose_graph.model.variables import POSE, check_poses
from robokit_ros.pose_graph.model.weights import read_information

ROTATION_READINGS = ("radians", "quaternion")


class _Lines(NamedTuple):
    """The lines that share a tag, without it."""

    numbers: list[int]
    texts: list[str]

    def name(self, row: int) -> str:
        return f"line {self.numbers[row]}"


def parse_graph(text: str, make: Callable[[bool], G], rotation_information: str, ignore_tags: Collection[str]) -> G:
    if rotation_information not in ROTATION_READINGS:
        raise InputError(
            f"rotation_information must be one of {', '.join(ROTATION_READINGS)}, got {rotation_information!r}"
        )
    kinds = {tag: kind for kind in KINDS.values() for tag in kind.tags}
    formats = {**POSE.tags, **{tag: kind.tags[tag] for tag, kind in kinds.items()}}
    by_tag = _split_by_tag(text, formats, ignore_tags)
    fixes, offsets = by_tag.pop("FIX", _Lines([], [])), by_tag.pop(OFFSET_TAG, _Lines([], []))
    graph = make(_is_planar(by_tag, formats))
    graph.rotation_information = rotation_information

    vertices, edges, edge_lines = [], [], []
    for tag, lines in by_tag.items():
        form, kind = formats[tag], kinds.get(tag)
        key_count = len(kind.variables) if kind else 1
        integers, values = _parse_rows(lines, key_count + form.has_offset, form.value_count + form.triangle_size, form)
        measurements = values[:, : form.value_count]
        measurements = form.convert(measurements) if form.convert else measurements
        if kind is None:
            check_poses(graph.group, measurements, lines.name)
            vertices.append((integers[:, 0], measurements, np.array(lines.numbers)))
            continue
        if form.has_offset:
            _check_offsets(integers[:, -1], lines, offsets)
        information = _information(values[:, form.value_count :], form, lines)
        if rotation_information == "quaternion" and form.may_weigh_a_quaternion:
            information *= QUATERNION_TO_RADIANS
        keys = np.ascontiguousarray(integers[:, [0, key_count - 1]])
        measurements = table.padded(measurements, kind.form(graph.group).measurement_size)
        edges.append(table.make_edges(graph.group, kind.number, keys, measurements, information, None, lines.name))
        edge_lines += lines.numbers

    if edges:
        graph.extend(table.concatenate(edges).take(np.argsort(edge_lines)) if len(edges) > 1 else edges[0])
    if vertices:
        graph.add_guesses(*_distinct_vertices(*map(np.concatenate, zip(*vertices, strict=True))))
        graph.add_poses(np.unique(graph.edges.keys[~np.isin(graph.edges.keys, graph.keys)]))
    fixed = _Lines([n for n, keys in zip(*fixes, strict=True) for _ in keys.split()], " ".join(fixes.texts).split())
    if fixed.texts:
        keys = _parse_rows(fixed, 1, 0)[0][:, 0]
        graph.indexes(keys, fixed.name)
        graph.fix(keys)
    return graph


def _split_by_tag(text: str, known: Collection[str], ignore_tags: Collection[str]) -> dict[str, _Lines]:
    by_tag: dict[str, _Lines] = {}
    for number, line in enumerate(text.split("\n"), 1):
        fields = line.partition("#")[0].split(None, 1)
        if not fields or fields[0] in ignore_tags:
            continue
        tag = fields[0]
        if tag not in by_tag:
            if tag not in known and tag not in ("FIX", OFFSET_TAG):
                raise InputError(
                    f"line {number}: cannot honour the tag {tag[:40]!r}. The file must be UTF-8 text in g2o or TORO "
                    "form; to leave such lines out on purpose, name the tag in ignore_tags (--ignore-tag)"
                )
            by_tag[tag] = _Lines([], [])
        if len(fields) == 1:
            raise InputError(f"line {number}: nothing follows {tag}; is the line truncated?")
        by_tag[tag].numbers.append(number)
        by_tag[tag].texts.append(fields[1])
    return by_tag


def _is_planar(by_tag: dict[str, _Lines], formats: dict[str, LineFormat]) -> bool:
    first_lines: dict[bool, int] = {}
    for tag, lines in by_tag.items():
        first_lines.setdefault(formats[tag].planar, lines.numbers[0])
    if not first_lines:
        raise InputError("the file has no vertex and no edge")
    if len(first_lines) > 1:
        raise InputError(f"line {first_lines[True]} is planar but line {first_lines[False]} is spatial")
    return True in first_lines


def _parse_rows(lines: _Lines, integers: int, floats: int, form: LineFormat | None = None) -> tuple[Array, Array]:
    texts = lines.texts
    if form and form.may_omit_information and len(texts[0].split()) == integers + form.value_count:
        floats = form.value_count
    row_type = np.dtype([("integers", np.uint64, (integers,)), ("floats", float, (floats,))])
    try:
        rows = np.loadtxt(texts, row_type, comments=None, ndmin=1)
    except ValueError:
        row = _first_unreadable(texts, row_type)
        raise InputError(f"{lines.name(row)}: {_defect(texts[row].split(), integers, floats)}") from None
    return rows["integers"], rows["floats"]


def _first_unreadable(texts: list[str], row_type: np.dtype[np.void]) -> int:
    first, end = 0, len(texts)
    while end - first > 1:
        middle = (first + end) // 2
        try:
            np.loadtxt(texts[first:middle], row_type, comments=None)
            first = middle
        except ValueError:
            end = middle
    return first


def _defect(fields: list[str], integers: int, floats: int) -> str:
    for position, field in enumerate(fields[: integers + floats]):
        if "," in field:
            return f"{field[:40]!r} has a comma; numbers need decimal points, with spaces between them"
        try:
            np.loadtxt([field], np.uint64 if position < integers else float)
        except ValueError:
            return f"{field[:40]!r} is not {'a key from 0 to 2⁶⁴ − 1' if position < integers else 'a number'}"
    hint = "; is the line truncated?" if len(fields) < integers + floats else ""
    return f"expected {integers + floats} numbers after the tag, found {len(fields)}{hint}"


def _information(triangles: Array, form: LineFormat, lines: _Lines) -> Array:
    size = form.information_size
    matrices = np.tile(np.eye(size), (len(triangles), 1, 1))
    if triangles.size:
        rows, columns = form.triangle_indexes()
        matrices[:, rows, columns] = matrices[:, columns, rows] = triangles
    return read_information(matrices, None, size, len(matrices), lines.name)


def _check_offsets(ids: Array, lines: _Lines, offsets: _Lines) -> None:
    if offsets.texts:
        known, poses = _parse_rows(offsets, 1, 7)
        is_shifted = ~(abs(abs(poses) - SE3.identity()).max(axis=1) < 1e-12)
        refuse_rows(
            np.isin(ids, known[is_shifted]), lines.name, f"cannot honour a {OFFSET_TAG} other than the identity"
        )


def _distinct_vertices(keys: Array, poses: Array, numbers: Array) -> tuple[Array, Array]:
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    originals = firsts[inverse]
    conflicts = np.flatnonzero((poses != poses[originals]).any(axis=1))
    if len(conflicts):
        row = conflicts[0]
        raise InputError(f"line {numbers[row]}: vertex {keys[row]} differs from that on line {numbers[originals[row]]}")
    firsts.sort()
    return keys[firsts], poses[firsts]
