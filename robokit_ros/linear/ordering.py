"""A fill-reducing ordering: approximate minimum degree on the quotient graph.

It is compiled here because SciPy offers its ordering only as part of a numeric factorization, which takes
longer than a whole solve of a planar graph.

Eliminating a node turns it into an "element" that stands for the clique of its neighbours. Each remaining
node lists its elements first, then its plain neighbours; each element lists its nodes. Nodes whose lists are
equal are merged, and `weight` counts the nodes that one stands for.
"""

from typing import NamedTuple

import numpy as np

from robokit_ros.lanes.jit import Array, compiled, shared, subroutine
from robokit_ros.lanes.pacing import FRESH, must_stop, paced, stoppable

_WORK_PER_MEMBER = 100  # of a clique, for `paced`
_LOWEST_BUCKET = 2  # a chain's ends get no priority, or it would be eliminated one link after another


class _Buckets(NamedTuple):
    """A circular list of nodes per degree. Entry `n + d` is the head of degree d."""

    after: Array
    before: Array


class _Graph(NamedTuple):
    start: Array
    length: Array
    element_count: Array
    weight: Array  # zero once eliminated or merged
    degree: Array  # of a node, its external degree; of an element, its total weight, or −1 once absorbed
    merged_next: Array  # circular list of the nodes that a node stands for


@shared
def _link(buckets: _Buckets, node: int, previous: int) -> None:
    following = buckets.after[previous]
    buckets.after[node], buckets.before[node] = following, previous
    buckets.after[previous] = buckets.before[following] = node


@shared
def _unlink(buckets: _Buckets, node: int) -> None:
    buckets.after[buckets.before[node]] = buckets.after[node]
    buckets.before[buckets.after[node]] = buckets.before[node]


@shared
def _merge(graph: _Graph, node: int, into: int) -> None:
    graph.weight[into] += graph.weight[node]
    graph.weight[node] = 0
    graph.merged_next[node], graph.merged_next[into] = graph.merged_next[into], graph.merged_next[node]


@shared
def _gather_clique(graph: _Graph, lists: Array, pivot: int, end: int, member_of: Array) -> int:
    """Append the pivot's neighbours at `end` of the lists, absorbing its elements. Return the new end."""
    member_of[pivot] = pivot
    elements = graph.element_count[pivot]
    for k in range(elements + 1):
        first, last = graph.start[pivot] + elements, graph.start[pivot] + graph.length[pivot]
        if k < elements:
            element = lists[graph.start[pivot] + k]
            if graph.degree[element] < 0:
                continue
            first, last = graph.start[element], graph.start[element] + graph.length[element]
            graph.degree[element] = -1
        for position in range(first, last):
            node = lists[position]
            if graph.weight[node] > 0 and member_of[node] != pivot:
                member_of[node] = pivot
                lists[end] = node
                end += 1
    return end


@shared
def _prune(graph: _Graph, lists: Array, node: int, pivot: int, member_of: Array, outside: Array) -> tuple[int, int]:
    """Replace what the pivot's clique covers by the pivot. Return the degree beyond it, and a list hash."""
    first = kept = graph.start[node]
    degree = signature = 0
    for position in range(first, first + graph.element_count[node]):
        element = lists[position]
        if graph.degree[element] >= 0 and outside[element] > 0:
            degree += outside[element]
            signature += element
            lists[kept] = element
            kept += 1
        else:
            graph.degree[element] = -1
    elements_end = kept
    for position in range(first + graph.element_count[node], first + graph.length[node]):
        neighbour = lists[position]
        if graph.weight[neighbour] > 0 and member_of[neighbour] != pivot:
            degree += graph.weight[neighbour]
            signature += neighbour
            lists[kept] = neighbour
            kept += 1
    lists[kept] = lists[elements_end]  # the pivot or one of its elements has left, so there is room
    lists[elements_end] = pivot
    graph.element_count[node], graph.length[node] = elements_end - first + 1, kept - first + 1
    return degree, signature


@shared
def _have_equal_lists(graph: _Graph, lists: Array, a: int, b: int, seen: Array, stamp: int) -> bool:
    if graph.length[a] != graph.length[b]:
        return False
    for k in range(graph.length[a]):
        seen[lists[graph.start[a] + k]] = stamp
    matches = 0
    for k in range(graph.length[b]):
        matches += seen[lists[graph.start[b] + k]] == stamp
    return bool(matches == graph.length[b])


@subroutine
def integers(size: int, value: int) -> Array:
    return np.full(size, value, np.int64)


@stoppable
@compiled
def minimum_degree(starts: Array, neighbours: Array, groups: Array) -> Array:
    """The nodes in elimination order, for a symmetric adjacency without repeats or self-loops.

    `groups` bounds runs of nodes that no edge connects; each is ordered as it would be alone. Ties go
    to the node that has waited longest, which spreads the eliminations and keeps the tree short.
    """
    n, end = len(starts) - 1, len(neighbours)
    graph = _Graph(
        integers(n, 0),
        integers(n, 0),
        integers(n, 0),
        integers(n, 1),
        integers(n, 0),
        integers(n, 0),
    )
    buckets = _Buckets(integers(2 * n + 3, 0), integers(2 * n + 3, 0))
    member_of, outside, outside_for, seen = (
        integers(n, -1),
        integers(n, 0),
        integers(n, -1),
        integers(n, -1),
    )
    signatures, twin_head, twin_next, order = (
        integers(n, 0),
        integers(n, -1),
        integers(n, -1),
        integers(n, 0),
    )
    lists = integers(2 * end + n, 0)
    for position in range(end):
        lists[position] = neighbours[position]
    for head in range(n, 2 * n + 3):
        buckets.after[head] = buckets.before[head] = head
    done, stamp, pace = 0, 0, FRESH

    for group in range(len(groups) - 1):
        for node in range(groups[group], groups[group + 1]):
            graph.start[node], graph.merged_next[node] = starts[node], node
            graph.length[node] = graph.degree[node] = starts[node + 1] - starts[node]
            _link(buckets, node, n + max(graph.degree[node], _LOWEST_BUCKET))
        lowest = 0
        while done < groups[group + 1]:
            while buckets.after[n + lowest] == n + lowest:
                lowest += 1
            pivot = buckets.after[n + lowest]
            _unlink(buckets, pivot)
            if end + n - done > len(lists):
                lists = np.concatenate((lists, integers(len(lists), 0)))
            first, end = end, _gather_clique(graph, lists, pivot, end, member_of)
            pace = paced(pace, _WORK_PER_MEMBER * (1 + end - first))
            if must_stop(pace):
                return order

            # For each element that touches the clique, the weight of its nodes outside the clique.
            for position in range(first, end):
                node = lists[position]
                _unlink(buckets, node)
                for k in range(graph.element_count[node]):
                    element = lists[graph.start[node] + k]
                    if outside_for[element] != pivot:
                        outside_for[element], outside[element] = pivot, graph.degree[element]
                    outside[element] -= graph.weight[node]

            clique_weight = 0
            for position in range(first, end):
                node = lists[position]
                degree, signature = _prune(graph, lists, node, pivot, member_of, outside)
                if degree == 0:
                    _merge(graph, node, pivot)
                    continue
                clique_weight += graph.weight[node]
                graph.degree[node] = min(graph.degree[node], degree)
                signatures[node] = signature % n
                twin = twin_head[signatures[node]]
                while twin >= 0:
                    stamp += 1
                    if _have_equal_lists(graph, lists, node, twin, seen, stamp):
                        break
                    twin = twin_next[twin]
                if twin < 0:
                    twin_next[node], twin_head[signatures[node]] = twin_head[signatures[node]], node
                else:  # its weight moves only after this loop, which still counts by it
                    twin_next[node] = -2 - twin
            for position in range(first, end):
                node = lists[position]
                if graph.weight[node] > 0 and twin_next[node] < -1:
                    _merge(graph, node, -2 - twin_next[node])

            node = pivot
            for _ in range(graph.weight[pivot]):
                order[done], node = node, graph.merged_next[node]
                done += 1
            clique_end, end = end, first
            for position in range(first, clique_end):
                node = lists[position]
                if graph.weight[node] > 0:
                    twin_head[signatures[node]] = -1
                    bound = min(graph.degree[node] + clique_weight, groups[group + 1] - done)
                    graph.degree[node] = bound - graph.weight[node]
                    bucket = max(graph.degree[node], _LOWEST_BUCKET)
                    _link(buckets, node, buckets.before[n + bucket])
                    lowest = min(lowest, bucket)
                    lists[end] = node
                    end += 1
            graph.start[pivot], graph.length[pivot] = first, end - first
            graph.weight[pivot], graph.degree[pivot] = 0, clique_weight
    return order
