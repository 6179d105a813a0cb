"""Runs an optimizer over a problem that lives in arrays. IK runs the same steps inside its kernel."""

from typing import Any

import numpy as np

from robokit_ros.backends.base import Backend
from robokit_ros.errors import OptionError
from robokit_ros.lanes.jit import Array, Mask, Value, Vector
from robokit_ros.lanes.memory import workspace_rows
from robokit_ros.lanes.primitives import any_left, full_like, where
from robokit_ros.lanes.vectors import dot, set_scaled
from robokit_ros.optimizers import bfgs, lbfgs, lm
from robokit_ros.optimizers.options import SolverOptions
from robokit_ros.optimizers.state import State, host_settings, initial_state
from robokit_ros.optimizers.status import RUNNING
from robokit_ros.optimizers.summary import Summary
from robokit_ros.optimizers.watch import Interrupted, Watch

OPTIMIZERS: dict[str, Any] = {"lm": lm, "lbfgs": lbfgs, "bfgs": bfgs}
MAX_DENSE_NUMBERS = 10**8  # in the n×n matrices of a batch: 0.8 GB, or one problem of 10,000 unknowns
_NARROW_BELOW = 0.75  # the share of a batch still running at which the finished problems are dropped


class ArrayProblem:
    """The base of problems in arrays, with the defaults of `optimizers.interface`."""

    can_narrow = False

    def __init__(self, backend: Backend, size: int, batch_size: int) -> None:
        self.backend, self.size, self.batch_size = backend, size, batch_size
        self.gradient, self.candidate_gradient, self.step = (backend.zeros(size, batch_size) for _ in range(3))
        self.free = backend.zeros(size, batch_size) + 1.0
        self.nowhere = backend.zeros(batch_size) > 0.0

    def move(self, direction: Vector, size: Value) -> Mask:
        raise NotImplementedError

    def evaluate(self) -> Value:
        raise NotImplementedError

    def narrow(self, rows: Array) -> None:
        """Go on with only these problems of the batch."""
        self.gradient, self.free, self.step = (
            self.backend.asarray(v[:, rows]) for v in (self.gradient, self.free, self.step)
        )
        self.nowhere, self.batch_size = self.nowhere[rows], len(rows)

    def is_solved(self, cost: Value, moved: Mask) -> Mask:
        return self.nowhere

    def in_own_units(self, state: State) -> State:
        """For the summary, if the optimizer sees the problem scaled."""
        return state

    def precondition(self, vector: Vector, gamma: Value) -> None:
        set_scaled(vector, gamma, vector)

    def sample_line(self, direction: Vector, sizes: Any, index: int) -> tuple[Value, Value]:
        self.move(direction, full_like(direction[0], sizes[index]))
        return self.evaluate(), dot(self.gradient, self.step)


def check_dense_size(options: SolverOptions, size: int, batch_size: int, is_sparse: bool) -> None:
    """Refuse, before any work, the methods that need a dense n×n matrix which would not fit."""
    if options.optimizer == "lbfgs" and options.history_size * size * batch_size > 5 * MAX_DENSE_NUMBERS:
        needed = 16e-9 * options.history_size * size * batch_size
        raise OptionError(f"option history_size = {options.history_size} needs {needed:.1f} GB here; use a smaller one")
    if options.optimizer == "bfgs":
        method, instead = "optimizer = 'bfgs'", "optimizer='lbfgs'"
    elif options.optimizer == "lm" and options.linear_solver == "torch_cholesky":
        method, instead = (
            "linear_solver = 'torch_cholesky'",
            "linear_solver='cholesky'" if is_sparse else "linear_solver='cg'",
        )
    elif options.optimizer == "lm" and options.linear_solver == "cholesky" and not is_sparse:
        method, instead = "linear_solver = 'cholesky'", "linear_solver='cg', optimizer='lbfgs' or a smaller batch"
    else:
        return
    if size * size * batch_size > MAX_DENSE_NUMBERS:
        raise OptionError(
            f"option {method} needs {8e-9 * size * size * batch_size:.1f} GB for {batch_size} dense matrices of "
            f"{size}×{size}, and the limit is {8e-9 * MAX_DENSE_NUMBERS:.1f} GB; use {instead}"
        )


def describe(options: SolverOptions, backend: Backend) -> dict[str, str]:
    """The fields of a summary that say what ran."""
    return {
        "optimizer": options.optimizer,
        "linear_solver": options.linear_solver if options.optimizer == "lm" else "",
        "backend": backend.name,
        "device": backend.device,
        "dtype": backend.dtype,
    }


@np.errstate(all="ignore")  # a NaN is one problem's status, not a warning
def minimize(problem: ArrayProblem, options: SolverOptions, watch: Watch, **own: Array) -> Summary:
    """Leave `problem` at its best point, and say how it got there. Keywords are `Settings`, one per problem."""
    backend, method = problem.backend, OPTIMIZERS[options.optimizer]
    on_device: dict[str, Any] = {name: backend.asarray(values) for name, values in own.items()}
    settings = host_settings(options)._replace(**on_device)
    space = backend.zeros(workspace_rows(method.create, problem.size, settings), problem.batch_size)
    optimizer = method.create(space, problem.size, settings)

    state = optimizer.step(problem, initial_state(problem.step[0], settings), settings)
    xp, rows, passes = backend.xp, backend.asarray(np.arange(problem.batch_size), "int64"), 0
    outcome = xp.stack(problem.in_own_units(state))  # it keeps the problems that were dropped
    initial_cost = outcome[2] + 0.0
    trace = [outcome[2:] + 0.0] if options.trace else []
    while any_left(running := state.status == RUNNING, passes):
        if problem.can_narrow and backend.device == "cpu" and running.sum() < _NARROW_BELOW * len(rows):
            outcome[:, rows], (kept,) = xp.stack(problem.in_own_units(state)), xp.where(running)
            problem.narrow(kept)
            rows, state, space = rows[kept], State._make(v[kept] for v in state), backend.asarray(space[:, kept])
            optimizer = method.create(space, problem.size, settings)
            settings = settings._replace(**{name: getattr(settings, name)[kept] for name in own})
        try:
            watch.check()
            state = optimizer.step(problem, state, settings)
        except Interrupted as stop:  # a problem raises it only before it accepts a candidate
            state = state._replace(status=where(state.status == RUNNING, float(stop.status), state.status))
            break
        passes += 1
        if options.trace or watch.progress:
            outcome[:, rows] = xp.stack(problem.in_own_units(state))
            trace += [outcome[2:] + 0.0] if options.trace else []
        if watch.progress:
            watch.progress(passes, float(outcome[2].sum()))

    outcome[:, rows] = xp.stack(problem.in_own_units(state))
    status, iterations, cost, gradient_norm, damping = backend.to_numpy(outcome)
    histories = None
    if options.trace:
        columns = backend.to_numpy(xp.stack(trace))
        histories = [columns[: int(count) + 1, :, index] for index, count in enumerate(iterations)]
    return Summary(
        status.astype(np.uint8),
        iterations.astype(np.int64),
        backend.to_numpy(initial_cost),
        cost,
        gradient_norm,
        damping,
        watch.elapsed,
        trace=histories,
        **describe(options, backend),
    )
