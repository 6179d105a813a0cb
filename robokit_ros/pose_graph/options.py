from dataclasses import dataclass

from robokit_ros.optimizers.options import SolverOptions
from robokit_ros.options import option


@dataclass(frozen=True)
class GraphOptions(SolverOptions):
    initialization: str = option(
        "auto",
        "Start from the `given` poses, from a `chordal` estimate, or from whichever costs less.",
        choices=("auto", "given", "chordal"),
    )
    robust: str = option(
        "none", "How edges that are not trusted may be false.", choices=("none", "huber", "cauchy", "gnc")
    )
    inlier_probability: float = option(
        0.999,
        "An edge is an outlier beyond this quantile of χ², which also scales the losses.",
        minimum=0,
        maximum=1,
        exclusive=True,
    )
    preconditioner: str = option(
        "gauss_newton", "L-BFGS's initial matrix; `none` is γI.", choices=("gauss_newton", "none")
    )
    preconditioner_period: int = option(
        10, "Iterations for which L-BFGS reuses one factor.", minimum=1, maximum=1_000_000
    )
    max_factor_gigabytes: float = option(
        4.0,
        "A graph whose factor would be larger is solved with `cg`. The node's default is 1.",
        minimum=0,
        maximum=1024,
    )

    # After a good initialization, any real damping only slows long chains down.
    initial_damping: float = 1e-10
    damping_factor: float = 10.0
    gain_epsilon: float = 0.0  # a graph without loops has zero cost
    cost_tolerance: float = 1e-7
    step_sizes: tuple[float, ...] = (1.0, 0.4, 0.1, 1e-2, 1e-3, 1e-4, 1e-6, 1e-9, 1e-12)

    def automatic_iterations(self) -> int:
        return 200 if self.optimizer == "lm" else 5000
