from dataclasses import dataclass

from robokit_ros.errors import OptionError
from robokit_ros.optimizers.options import SolverOptions
from robokit_ros.options import option


@dataclass(frozen=True)
class IKOptions(SolverOptions):
    position_tolerance: float = option(1e-5, "Metres that a solved tip may be off.", minimum=0, exclusive=True)
    orientation_tolerance: float = option(
        1e-4, "Radians that a solved tip may be off.", minimum=0, maximum=3.14, exclusive=True
    )
    max_attempts: int = option(
        512, "Seeds tried per target, the caller's first; 1 turns restarts off.", minimum=1, maximum=100_000
    )
    collisions: bool = option(True, "Check solutions for collisions, if the robot's geometry can be loaded.")
    damping_per_cost: float = option(
        1.0, "Caps λ0 at this multiple of a seed's cost, so that a close seed needs few steps; 0 is no cap.", minimum=0
    )

    # The cost goes to zero, and only the tolerances above count as success.
    gain_epsilon: float = 0.0
    gradient_tolerance: float | None = 0.0
    initial_damping: float = 0.1
    damping_factor: float = 3.0
    min_damping: float = 1e-10
    max_damping: float = 1e6
    step_sizes: tuple[float, ...] = (1.0, 0.4, 0.1, 0.01, 1e-3)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.optimizer == "lm" and self.linear_solver != "cholesky":
            raise OptionError(
                f"option linear_solver = {self.linear_solver!r} must be 'cholesky' for IK, "
                "whose small systems are solved inside its kernel"
            )

    def automatic_iterations(self) -> int:
        return 100 if self.optimizer == "lm" else 400
