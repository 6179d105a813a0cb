"""Solves and evaluates chains, with every variable in one row: a free base's first, then the joints."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from robokit_ros.backends.base import Backend
from robokit_ros.backends.options import BackendOptions
from robokit_ros.backends.registry import select_backend
from robokit_ros.collision.world import EVERY_BRANCH
from robokit_ros.errors import InputError
from robokit_ros.ik.collisions import Check, Surroundings
from robokit_ros.ik.kernel import tables
from robokit_ros.ik.kernel.launcher import Launcher, Leash
from robokit_ros.ik.options import IKOptions
from robokit_ros.inputs import on_host
from robokit_ros.lanes.jit import Array
from robokit_ros.lanes.libraries import library_of
from robokit_ros.optimizers.driver import describe
from robokit_ros.optimizers.status import COLLISION, CONVERGED_TOLERANCE
from robokit_ros.optimizers.watch import Watch
from robokit_ros.robot.chains import Chains
from robokit_ros.robot.forward import ForwardKinematics

_GPU_BATCH = 2048  # targets from which `auto` prefers a GPU
_MAX_PLANS = 32
_EXACT = 1e-3  # metres or radians; within a looser tolerance, a tool may still get clear of what it hits
_WHERE_THE_INPUT_IS = BackendOptions(backend="auto")


class Branch(NamedTuple):
    tips: list[int]
    variables: list[int]
    launcher: Launcher


class Plan(NamedTuple):
    """Everything that follows from a set of options."""

    options: IKOptions
    backend: Backend
    description: dict[str, str]
    branches: list[Branch]
    scopes: dict[Any, Array]  # of the guards so far


class _Call(NamedTuple):
    targets: Array
    seeds: Array | None
    watch: Watch | None
    leash: Leash | None
    surroundings: Surroundings | None

    def take(self, rows: Array, on_device: Array) -> "_Call":
        seeds = self.seeds if self.seeds is None or len(self.seeds) == 1 else self.seeds[on_device]
        surroundings = self.surroundings and self.surroundings.take(rows)
        return self._replace(targets=self.targets[on_device], seeds=seeds, surroundings=surroundings)


class ChainSolver:
    def __init__(self, chains: Chains, tips: Sequence[str], weights: Array, options: IKOptions) -> None:
        self.chains, self.tips, self.weights, self.options = chains, tips, weights, options
        limits = [(v.lower, v.upper, v.velocity, *v.sampled_range) for v in chains.variables.values()]
        self.lower, self.upper, self.velocity_limits, *sampled = np.reshape(limits, (-1, 5)).T
        hard_limits = [(variable.hard_lower, variable.hard_upper) for variable in chains.variables.values()]
        self.hard_lower, self.hard_upper = np.reshape(hard_limits, (-1, 2)).T
        self.sampled_ranges, self.middle = sampled, np.mean(sampled, axis=0)
        self.is_periodic = np.array([variable.is_periodic for variable in chains.variables.values()], bool)
        self.is_redundant = (self.lower < self.upper).sum() > weights.sum()
        self._forward = ForwardKinematics(chains)
        self._plans: dict[Any, Plan] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_plans": {}}  # they hold compiled code and a device's memory

    def plan(self, changes: Mapping[str, Any], targets: Array, keeps_all: bool = False) -> Plan:
        suits_gpu = len(targets) >= _GPU_BATCH
        device = None if type(targets) is np.ndarray else (type(targets), library_of(targets).device(targets))
        key = (repr(changes) if changes else "", device, suits_gpu, keeps_all)
        plan = self._plans.get(key)
        if plan is None:
            options = self.options.updated(changes)
            plan = self._make_plan(options, select_backend(options, targets, suits_gpu), keeps_all)
            if len(self._plans) >= _MAX_PLANS:
                self._plans.clear()
            self._plans[key] = plan
        return plan

    def _make_plan(self, options: IKOptions, backend: Backend, keeps_all: bool) -> Plan:
        branches, names = [], list(self.chains.variables)
        for tips in self.chains.independent_tips():
            chains = self.chains.subset(tips)
            if not chains.variables:
                raise InputError(f"no joint moves link {self.tips[tips[0]]!r} relative to the base")
            for variable in chains.variables.values():
                if variable.defect and variable.lower < variable.upper:
                    raise InputError(variable.defect)
            launcher = Launcher(chains, self.weights[tips], options, backend, keeps_all)
            branches.append(Branch(tips, [names.index(name) for name in chains.variables], launcher))
        return Plan(options, backend, describe(options, backend), branches, {})

    def run(
        self,
        plan: Plan,
        targets: Array,
        seeds: Array | None,
        watch: Watch | None = None,
        leash: Leash | None = None,
        surroundings: Surroundings | None = None,
    ) -> tuple[Array, Any]:
        """The table of results, as an array or a tensor like `targets`, and the traces."""
        backend, wants_numpy = plan.backend, type(targets) is np.ndarray
        with backend.solving():
            targets, seeds = backend.asarray(targets), None if seeds is None else backend.asarray(seeds)
            if len(plan.branches) > 1 or (surroundings is not None and backend.device != "cpu"):
                table, traces = self._run_in_passes(plan, _Call(targets, seeds, watch, leash, surroundings))
            else:
                guard = () if surroundings is None else self._guard(plan, surroundings, 0, EVERY_BRANCH)
                table, traces = plan.branches[0].launcher.launch(targets, seeds, watch, leash, guard)
            if wants_numpy and backend.xp is not np:
                table = backend.to_numpy(table).astype(float, copy=False)
                positions = table[:, tables.POSITIONS :]
                lower, upper = (self.lower, self.upper) if leash is None else (leash.lower, leash.upper)
                np.clip(positions, lower, upper, out=positions)  # float32 may not hold a locked value
                traces = on_host(traces) if traces is not None else None
        return table, traces

    def _guard(self, plan: Plan, surroundings: Surroundings, branch: int, known: int) -> tuple[Array, ...]:
        scope, options, backend = plan.scopes.get((branch, known)), plan.options, plan.backend
        if scope is None:
            columns = surroundings.columns[plan.branches[branch].variables]
            scope = plan.scopes[branch, known] = np.array([1 << branch, known, *columns], np.int64)
        is_exact = options.position_tolerance <= _EXACT >= options.orientation_tolerance
        is_pinned = surroundings.is_pinned if is_exact else 0 * surroundings.is_pinned
        guard = (surroundings.states, scope, is_pinned, *surroundings.stage.world)
        return guard if backend.xp is np else tuple(backend.asarray(table, table.dtype.name) for table in guard)

    def _run_in_passes(self, plan: Plan, call: _Call) -> tuple[Array, Any]:
        """Each branch avoids those before it. Where that fails, or a GPU's answer collides, the row is solved again."""
        backend, surroundings, order = plan.backend, call.surroundings, range(len(plan.branches))
        keeps_all = plan.branches[0].launcher.keeps_all
        if surroundings is None:
            return self._run_branches(plan, call, order)
        is_guarded = backend.device == "cpu" and not keeps_all
        table, traces = self._run_branches(plan, call if is_guarded else call._replace(surroundings=None), order)
        statuses = backend.to_numpy(table[:, tables.STATUS])
        is_colliding = statuses == COLLISION
        if not is_guarded:
            states = surroundings.states_at(backend.to_numpy(table[:, tables.POSITIONS :]))
            is_colliding = (statuses == CONVERGED_TOLERANCE) & ~Check.of(
                surroundings.stage, states, backend.threads
            ).free
        rows = np.flatnonzero(is_colliding)
        on_device = backend.asarray(rows, "int64")
        if keeps_all or not len(rows):
            table[on_device, tables.STATUS] = COLLISION
            return table, traces

        again = call.take(rows, on_device)
        if is_guarded:
            redone, retraced = self._run_branches(plan, again, order[::-1])
        else:
            targets, seeds = on_host(again.targets), None if again.seeds is None else on_host(again.seeds)
            on_cpu = self.plan(vars(plan.options) | {"backend": backend.name, "device": "cpu"}, targets)
            redone, retraced = self.run(on_cpu, targets, seeds, *again[2:])
        table[on_device] = backend.asarray(redone)
        if traces is not None:
            traces[rows] = on_host(retraced)
        return table, traces

    def _run_branches(self, plan: Plan, call: _Call, order: Sequence[int]) -> tuple[Array, Any]:
        """Branches that share no joint restart on their own, and their rows are merged."""
        (targets, seeds, watch, leash, surroundings), backend, histories, known = call, plan.backend, [], 0
        rows_each = plan.options.max_attempts if plan.branches[0].launcher.keeps_all else 1
        table = backend.zeros(len(targets) * rows_each, tables.POSITIONS + len(self.lower))
        head, costs = slice(tables.POSITIONS), [tables.COST, tables.INITIAL_COST]
        for number in order:
            (tips, variables, launcher), known = plan.branches[number], known | 1 << number
            own_seeds = None if seeds is None else backend.asarray(seeds[:, variables])
            own_leash = None if leash is None else Leash._make(column[variables] for column in leash)
            guard: tuple[Array, ...] = ()
            if surroundings is not None:
                so_far = surroundings.states_at(backend.to_numpy(table[:, tables.POSITIONS :]))
                guard = self._guard(plan, surroundings._replace(states=so_far), number, known)
            rows, traces = launcher.launch(backend.asarray(targets[:, tips]), own_seeds, watch, own_leash, guard)
            total_costs = table[:, costs] + rows[:, costs]
            # Every failure's status is above success's, so the worst of each column is its largest.
            table[:, head] = backend.xp.maximum(table[:, head], rows[:, head])
            table[:, costs] = total_costs
            table[:, [tables.POSITIONS + variable for variable in variables]] = rows[:, tables.POSITIONS :]
            if traces is not None:
                last = backend.to_numpy(rows[:, tables.ITERATIONS]).astype(int)
                held = np.minimum(np.arange(traces.shape[1]), last[:, None])
                histories.append(np.take_along_axis(backend.to_numpy(traces), held[..., None], 1))
        if not histories:
            return table, None
        return table, np.concatenate([np.sum(histories, 0)[..., :1], np.max(histories, 0)[..., 1:]], -1)

    def kinematics(self, rows: Array, with_jacobians: bool = False) -> tuple[Array, Array]:
        """(B, tips, 7) poses and, on request, (B, tips, variables, 6) Jacobians."""
        return self._forward(select_backend(_WHERE_THE_INPUT_IS, rows), rows, with_jacobians)
