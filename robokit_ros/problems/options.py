from dataclasses import dataclass

from robokit_ros.optimizers.options import SolverOptions
from robokit_ros.options import option


@dataclass(frozen=True)
class ProblemOptions(SolverOptions):
    auto_scale: bool = option(True, "Scale the variables and the cost, and check that the end is a minimum.")
    robust: str = option("none", "How measurements may be false.", choices=("none", "huber", "cauchy", "gnc"))
    inlier_probability: float = option(
        0.999,
        "A measurement is an outlier beyond this quantile of χ², which also scales the losses.",
        minimum=0,
        maximum=1,
        exclusive=True,
    )
    noise: float | None = option(
        None,
        "The standard deviation of each residual, for `robust` and the covariance. `auto` estimates it.",
        float,
        minimum=0,
        exclusive=True,
    )

    backend: str = "auto"
    initial_damping: float = 1e-2
    gain_epsilon: float = 0.0  # the cost may go to zero
    cost_tolerance: float = 1e-12  # a weak parameter's digits show only in the last digits of the cost
    step_tolerance: float = 1e-12

    def automatic_iterations(self) -> int:
        return 5000

    def automatic_gradient_tolerance(self) -> float:
        return 1e-15 if self.optimizer == "lm" else 1e-7  # LM's other tests are relative to the end, not the start
