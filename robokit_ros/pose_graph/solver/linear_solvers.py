"""The alternatives to sparse Cholesky, behind the same two calls, and the choice among the three."""

import numpy as np

from robokit_ros.backends.base import Backend, SparseFactor
from robokit_ros.backends.registry import dense_backend
from robokit_ros.lanes.jit import Array, Vector
from robokit_ros.linear.analysis import eliminate
from robokit_ros.linear.conjugate_gradient import conjugate_gradient
from robokit_ros.optimizers.watch import Watch
from robokit_ros.pose_graph.options import GraphOptions
from robokit_ros.pose_graph.solver.system import BlockSystem


class IterativeSolver:
    """Conjugate gradient. The preconditioner couples poses only along some edges, and keeps the others' diagonal.

    By default those are a spanning forest, whose factor has no fill.
    """

    def __init__(self, system: BlockSystem, size: int, options: GraphOptions, watch: Watch) -> None:
        self._system, self._options, self._watch = system, options, watch
        layout = system.layout
        cut = np.flatnonzero(~system.is_coupled & (layout.pairs >= 0).all(axis=1))
        pairs = np.concatenate([layout.pairs, layout.pairs[cut]])
        pairs[cut, 1] = pairs[len(layout.pairs) :, 0] = -1
        self._rows = system.integers(np.append(np.arange(len(layout.pairs)), cut))
        self._preconditioner = system.backend.sparse_factors(pairs, eliminate(pairs, layout.unknown_starts))(size)

    def factor(self, jacobians: Array, diagonal: Array) -> None:
        self._jacobians, self._diagonal = jacobians, diagonal
        self._preconditioner.factor(jacobians[self._rows], diagonal)

    def solve(self, right_side: Array) -> Array:
        system, options = self._system, self._options

        def multiply(vector: Vector) -> Vector:
            x = system.unpadded(vector)
            product = system.times_transpose(self._jacobians, system.times_jacobian(self._jacobians, x))
            return system.padded(product + self._diagonal * x)

        solution, self.is_exact = conjugate_gradient(
            multiply,
            lambda vector: system.padded(self._preconditioner.solve(system.unpadded(vector))),
            system.padded(right_side),
            options.cg_tolerance,
            options.cg_max_iterations,
            self._watch.interruption,
        )
        return system.unpadded(solution)


class DenseSolver:
    """Each graph's normal equations as one dense matrix, which `backend` forms and factors."""

    def __init__(self, system: BlockSystem, size: int, backend: Backend) -> None:
        self._system, self._size, self._backend = system, size, backend
        layout, widest = system.layout, system.widest
        graphs = layout.pose_graphs[layout.ends[:, 1]][:, None]
        slots = np.where(layout.pairs < 0, widest, layout.pairs - layout.unknown_starts[graphs])  # constants go last
        blocks = (graphs[:, :, None] * (widest + 1) + slots[:, :, None]) * (widest + 1) + slots[:, None, :]
        self._blocks = backend.asarray(blocks.reshape(-1), "int64")

    def factor(self, jacobians: Array, diagonal: Array) -> None:
        system, size, backend = self._system, self._size, self._backend
        jacobians, count, widest = backend.asarray(jacobians), system.graph_count, system.widest
        products = backend.xp.einsum("eaki,ebkj->eabij", jacobians, jacobians).reshape(-1, size, size)
        blocks = backend.zeros(count * (widest + 1) ** 2, size, size)
        backend.add_at(blocks, self._blocks, products)
        blocks = blocks.reshape(count, widest + 1, widest + 1, size, size)[:, :widest, :widest]
        entries = blocks.swapaxes(2, 3).reshape(count, -1)
        is_padding = system.padded(diagonal * 0.0 + 1.0) == 0.0
        entries[:, :: widest * size + 1] += backend.asarray(system.padded(diagonal) + is_padding).T
        self._matrices = entries.reshape(count, widest * size, widest * size)

    def solve(self, right_side: Array) -> Array:
        system, backend = self._system, self._backend
        solution = backend.solve_dense(self._matrices, backend.asarray(system.padded(right_side)).T)
        return system.unpadded(system.backend.asarray(solution.T))


def factor_fits(system: BlockSystem, size: int, options: GraphOptions) -> bool:
    return system.elimination.block_count * size * size * 8e-9 <= options.max_factor_gigabytes


def make_solver(
    name: str, system: BlockSystem, size: int, options: GraphOptions, watch: Watch
) -> tuple[str, SparseFactor]:
    """The solver asked for, or `cg` where a sparse factor would not fit, with its name."""
    if name == "torch_cholesky":
        return name, DenseSolver(system, size, dense_backend(name, system.backend))
    if name == "cholesky" and factor_fits(system, size, options):
        return name, system.make_cholesky(size)
    return "cg", IterativeSolver(system, size, options, watch)
