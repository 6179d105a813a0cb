"""The symbolic analysis of JᵀJ, where each block row of J ("factor") joins two block variables.

It works on the graph of blocks, so one analysis serves every block size and every backend. The factor L is a
list of supernodes: runs of columns that share their rows, each stored as one dense panel.
"""

from typing import NamedTuple

import numpy as np

from robokit_ros.lanes.jit import Array, compiled
from robokit_ros.lanes.pacing import FRESH, must_stop, paced, stoppable
from robokit_ros.linear.ordering import integers, minimum_degree

CPU_PANEL_WIDTH = 16  # block columns; the rows in use then stay in cache
_WORK_PER_UPDATE = 50  # for `paced`


class Elimination(NamedTuple):
    """The cheap half of the analysis, which tells the size of L before anything that large is allocated."""

    order: Array  # the variable of each column
    parents: Array  # the elimination tree, over columns in postorder
    heights: Array  # blocks in each column of L, the diagonal included
    starts: Array  # the adjacency of the columns
    neighbours: Array

    @property
    def block_count(self) -> int:
        return int(self.heights.sum())


class Analysis(NamedTuple):
    order: Array  # the variable of each column
    first_columns: Array  # of each supernode, and the column count at the end
    row_starts: Array  # where each supernode's rows lie in `rows`
    rows: Array  # ascending, so a supernode's own columns come first
    panel_starts: Array  # in blocks
    parents: Array  # of each supernode, or −1
    update_starts: Array  # where each supernode's incoming updates lie in `updates`
    updates: Array  # (descendant, first, end): the range of its rows that are columns of this supernode
    end_starts: Array  # where each column's factor ends lie in `ends`
    ends: Array  # 2·factor + side
    end_columns: Array  # the column of each factor end, or −1 for a constant


@compiled
def group_by(labels: Array, count: int) -> tuple[Array, Array]:
    """A stable counting sort: where each label's items start, and the items. Negative labels are left out."""
    starts = integers(count + 2, 0)
    for item in range(len(labels)):
        if labels[item] >= 0:
            starts[labels[item] + 2] += 1
    for label in range(count):
        starts[label + 2] += starts[label + 1]
    items = integers(starts[count + 1], 0)
    for item in range(len(labels)):
        if labels[item] >= 0:
            items[starts[labels[item] + 1]] = item
            starts[labels[item] + 1] += 1
    return starts[: count + 1], items


@compiled
def _adjacency(end_variables: Array, count: int) -> tuple[Array, Array]:
    end_starts, ends = group_by(end_variables, count)
    starts, neighbours, seen_from = (
        integers(count + 1, 0),
        integers(len(ends), 0),
        integers(count, -1),
    )
    for node in range(count):
        filled, seen_from[node] = starts[node], node
        for position in range(end_starts[node], end_starts[node + 1]):
            other = end_variables[ends[position] ^ 1]
            if other >= 0 and seen_from[other] != node:
                seen_from[other], neighbours[filled] = node, other
                filled += 1
        starts[node + 1] = filled
    return starts, neighbours[: starts[count]]


@compiled
def _postordered_tree(starts: Array, neighbours: Array, order: Array) -> tuple[Array, Array]:
    """An equivalent order in which every subtree is contiguous, and the elimination tree in it."""
    n = len(order)
    column_of, parents, ancestors, sizes = (
        integers(n, n),
        integers(n, -1),
        integers(n, -1),
        integers(n, 1),
    )
    for column in range(n):
        column_of[order[column]] = column
        for position in range(starts[order[column]], starts[order[column] + 1]):
            node = column_of[neighbours[position]]
            while 0 <= node < column:
                following, ancestors[node] = ancestors[node], column
                if following < 0:
                    parents[node] = column
                    sizes[column] += sizes[node]
                node = following
    places, free_below, free = integers(n, 0), integers(n, 0), n
    new_order, new_parents = integers(n, 0), integers(n, -1)
    for column in range(n - 1, -1, -1):
        parent = parents[column]
        if parent < 0:
            places[column], free = free - 1, free - sizes[column]
        else:
            places[column] = free_below[parent] - 1
            free_below[parent] -= sizes[column]
            new_parents[places[column]] = places[parent]
        free_below[column], new_order[places[column]] = places[column], order[column]
    return new_order, new_parents


@compiled
def _column_heights(starts: Array, neighbours: Array, parents: Array) -> Array:
    """Column counts in near-linear time, however large L is (Gilbert, Ng and Peyton).

    Row i of L is a subtree of the elimination tree. Marking +1 at its leaves, and −1 where neighbouring
    leaves meet and above its root, makes each column's count the sum of the marks below it.
    """
    n = len(parents)
    marks, last_leaf, representative = integers(n, 0), integers(n, -1), integers(n, -1)
    for column in range(n):
        for position in range(starts[column], starts[column + 1] + 1):
            row = neighbours[position] if position < starts[column + 1] else column
            if row < column:
                continue
            marks[column] += 1
            node, last_leaf[row] = last_leaf[row], column
            if node >= 0:
                meeting = node
                while representative[meeting] >= 0:
                    meeting = representative[meeting]
                while node != meeting:
                    following, representative[node] = representative[node], meeting
                    node = following
                marks[meeting] -= 1
        if parents[column] >= 0:
            representative[column] = parents[column]
            marks[parents[column]] += marks[column] - 1
    return marks


def _columns_of(end_variables: Array, order: Array) -> Array:
    column_of = np.full(len(order) + 1, -1)  # the extra entry maps −1 to itself
    column_of[order] = np.arange(len(order))
    return column_of[end_variables]


def eliminate(pairs: Array, groups: Array) -> Elimination:
    """Order the variables. `pairs` is (F, 2) with −1 for a constant; `groups` bounds independent runs."""
    end_variables, count = pairs.reshape(-1), int(groups[-1])
    starts, neighbours = _adjacency(end_variables, count)
    order, parents = _postordered_tree(starts, neighbours, minimum_degree(starts, neighbours, groups))
    starts, neighbours = _adjacency(_columns_of(end_variables, order), count)
    return Elimination(order, parents, _column_heights(starts, neighbours, parents), starts, neighbours)


@compiled
def _supernodes(parents: Array, heights: Array, max_width: int, slack: float) -> tuple[Array, Array]:
    """The first column of each supernode, and the supernode of each column.

    A column joins its last child while explicit zeros stay under the share `slack` of the panel.
    """
    n = len(parents)
    first_columns, supernode_of = integers(n + 1, n), integers(n, 0)
    count = width = zeros = 0
    for column in range(n):
        joins = False
        if 0 < width < max_width and parents[column - 1] == column:
            zeros += width * (heights[column] + 1 - heights[column - 1])
            joins = zeros <= slack * (width + 1) * (heights[column] + width)
        if not joins:
            first_columns[count] = column
            count, width, zeros = count + 1, 0, 0
        supernode_of[column] = count - 1
        width += 1
    return first_columns[: count + 1], supernode_of


@stoppable
@compiled
def _rows_and_updates(
    starts: Array, neighbours: Array, first_columns: Array, supernode_of: Array, parents: Array, row_starts: Array
) -> tuple[Array, Array, Array]:
    """Walk each row's subtree, which yields every supernode's rows sorted, and its updates grouped."""
    count = len(parents)
    rows, filled, last_row = integers(row_starts[count], 0), row_starts.copy(), integers(count, -1)
    update_starts, update_of = integers(count + 1, 0), integers(count, -1)
    updates, update_count = np.empty((row_starts[count], 3), np.int32), 0
    pace = FRESH
    for target in range(count):
        for row in range(first_columns[target], first_columns[target + 1]):
            rows[filled[target]], last_row[target] = row, row
            filled[target] += 1
            for position in range(starts[row], starts[row + 1]):
                source = supernode_of[min(neighbours[position], row)]
                while last_row[source] != row:
                    if update_of[source] < update_starts[target]:
                        update_of[source] = update_count
                        updates[update_count, 0] = source
                        updates[update_count, 1] = filled[source] - row_starts[source]
                        update_count += 1
                    rows[filled[source]], last_row[source] = row, row
                    filled[source] += 1
                    updates[update_of[source], 2] = filled[source] - row_starts[source]
                    source = parents[source]
        update_starts[target + 1] = update_count
        pace = paced(pace, _WORK_PER_UPDATE * (update_count - update_starts[target]))
        if must_stop(pace):
            break
    return rows, update_starts, updates[:update_count]


def analyze(pairs: Array, elimination: Elimination, max_width: int = CPU_PANEL_WIDTH, slack: float = 0.05) -> Analysis:
    order, column_parents, heights, starts, neighbours = elimination
    first_columns, supernode_of = _supernodes(column_parents, heights, max_width, slack)
    last_columns, widths = first_columns[1:] - 1, np.diff(first_columns)
    panel_heights = heights[last_columns] + widths - 1
    parents = np.append(supernode_of, -1)[column_parents[last_columns]]
    row_starts = np.append(0, np.cumsum(panel_heights))
    rows, update_starts, updates = _rows_and_updates(
        starts, neighbours, first_columns, supernode_of, parents, row_starts
    )
    end_columns = _columns_of(pairs.reshape(-1), order)
    panel_starts = np.append(0, np.cumsum(panel_heights * widths))
    end_starts, ends = group_by(end_columns, len(order))
    return Analysis(
        order,
        first_columns,
        row_starts,
        rows,
        panel_starts,
        parents,
        update_starts,
        updates,
        end_starts,
        ends,
        end_columns,
    )
