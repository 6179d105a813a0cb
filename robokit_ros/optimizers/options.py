from dataclasses import dataclass

from robokit_ros.backends.options import BackendOptions
from robokit_ros.errors import OptionError
from robokit_ros.options import Options, option


@dataclass(frozen=True)
class StoppingOptions(Options):
    max_iterations: int | None = option(
        None, "Iteration cap, rejected steps included; in IK, per attempt.", int, minimum=0, maximum=1_000_000
    )
    gradient_tolerance: float | None = option(
        None, "Converged when no entry of the projected gradient is larger.", float, minimum=0
    )
    cost_tolerance: float = option(
        1e-9,
        "LM, or L-BFGS on a graph, has converged when a full step gains less than this share of the cost.",
        minimum=0,
    )
    step_tolerance: float = option(
        1e-10, "LM has converged when a full step is smaller, relative to its variables.", minimum=0
    )
    stall_tolerance: float = option(
        1e-4, "Where no step helps, converged if the gradient is below this share of min(cost, √cost).", minimum=0
    )
    time_limit: float = option(0.0, "Seconds until the best point so far is returned; 0 is no limit.", minimum=0)
    trace: bool = option(False, "Record the cost, gradient norm and damping of every iteration.")


@dataclass(frozen=True)
class LMOptions(Options):
    linear_solver: str = option("cholesky", "How LM solves for a step.", choices=("cholesky", "cg", "torch_cholesky"))
    initial_damping: float = option(1e-4, "LM's first damping, λ0.", minimum=0, exclusive=True)
    damping_factor: float = option(5.0, "ν, by which a step lowers or raises the damping.", minimum=1, exclusive=True)
    min_damping: float = option(1e-15, "λ_min.", minimum=0, exclusive=True)
    max_damping: float = option(1e15, "λ_max. Reaching it ends the solve.", minimum=0, exclusive=True)
    min_gain_ratio: float = option(1e-3, "ρ_min, the least gain ratio that is accepted.", minimum=0, maximum=0.999)
    gain_epsilon: float = option(1e-8, "ε in the gain ratio.", minimum=0)
    cg_tolerance: float = option(1e-8, "Relative residual at which `cg` stops.", minimum=0, maximum=1, exclusive=True)
    cg_max_iterations: int = option(2000, "Iteration cap of `cg`, per LM step.", minimum=1, maximum=1_000_000)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.min_damping <= self.initial_damping <= self.max_damping:
            raise OptionError(
                f"option initial_damping = {self.initial_damping!r} must be in "
                f"[min_damping, max_damping] = [{self.min_damping:g}, {self.max_damping:g}]"
            )


@dataclass(frozen=True)
class QuasiNewtonOptions(Options):
    history_size: int = option(10, "Pairs that L-BFGS keeps.", minimum=1, maximum=1000)
    scaling: str = option("adaptive", "L-BFGS's γ: Barzilai-Borwein, or `gamma`.", choices=("adaptive", "fixed"))
    gamma: float = option(1.0, "γ when it is fixed, and while the history is empty.", minimum=0, exclusive=True)
    normalize_direction: bool = option(False, "Scale L-BFGS's direction to unit length before the line search.")
    line_search: str = option("armijo", "L-BFGS's line search; BFGS always uses Wolfe.", choices=("armijo", "wolfe"))
    step_sizes: tuple[float, ...] = option(
        (8.0, 1.0, 0.4, 0.1, 1e-2, 1e-3, 1e-4, 1e-6, 1e-9, 1e-12),
        "The step sizes that the Armijo search tries.",
        minimum=0,
        exclusive=True,
    )
    c1: float = option(1e-4, "Sufficient-decrease constant of both searches.", minimum=0, maximum=1, exclusive=True)
    c2: float = option(0.9, "Curvature constant of the Wolfe search.", minimum=0, maximum=1, exclusive=True)
    max_line_search_steps: int = option(30, "Trials of one Wolfe search.", minimum=1, maximum=1000)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.c2 <= self.c1:
            raise OptionError(f"option c2 = {self.c2!r} must be in (c1, 1) = ({self.c1:g}, 1)")


@dataclass(frozen=True)
class SolverOptions(QuasiNewtonOptions, LMOptions, StoppingOptions, BackendOptions):
    """The options that every task takes."""

    optimizer: str = option("lm", "Levenberg-Marquardt, L-BFGS or BFGS.", choices=("lm", "lbfgs", "bfgs"))

    def automatic_iterations(self) -> int:
        return 500 if self.optimizer == "lm" else 5000

    def automatic_gradient_tolerance(self) -> float:
        return 1e-10 if self.optimizer == "lm" else 1e-6

    @property
    def iteration_cap(self) -> int:
        return self.automatic_iterations() if self.max_iterations is None else self.max_iterations
