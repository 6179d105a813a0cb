"""Solves that redo the analysis. A graph keeps it between solves, which a peer cannot."""

from robokit_ros import optimize_graphs


def solve_batch_afresh(graphs, **options):
    for graph in graphs:
        graph.derived = {}
    return optimize_graphs(graphs, **options)


def solve_afresh(graph, **options):
    return solve_batch_afresh([graph], **options)[0]
