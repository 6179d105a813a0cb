# How each problem's solve went. Arrays have one entry per problem, in the order of the request.

uint8 CONVERGED_GRADIENT=1   # the gradient is small
uint8 CONVERGED_COST=2       # a full step no longer lowers the cost
uint8 CONVERGED_STEP=3       # a full step is small
uint8 CONVERGED_TOLERANCE=4  # the task's own tolerance is met; in IK, the only success
uint8 MAX_ITERATIONS=5       # stopped at the iteration cap
uint8 DEADLINE=6             # stopped at the deadline, with the best point so far
uint8 CANCELLED=7            # cancelled, with the best point so far
uint8 NO_PROGRESS=8          # no step helps, yet the problem is not solved
uint8 NUMERICAL_FAILURE=9    # the cost is not finite at the start
uint8 INVALID_INPUT=10       # this IK target or seed has a NaN or a zero quaternion
uint8 COLLISION=11           # every IK solution that was found collides
uint8 TARGET_BLOCKED=12      # what moves with the tip collides at the target, whatever the joints

uint8[] status            # one of the above
string[] reasons          # reasons[status[i]] is problem i's status in words
uint32[] iterations       # rejected steps included
float64[] initial_cost    # half the weighted squared error, at the caller's start
float64[] final_cost      # the same at the result
float64[] gradient_norm   # largest entry of the projected gradient at the result
float64[] damping         # LM's last damping; 0 for the other optimizers
float64[] trace           # with the option "trace": per problem, iterations + 1 rows of cost, gradient norm, damping
string optimizer          # the one really used: "lm", "lbfgs" or "bfgs"
string linear_solver      # the one really used by LM; empty otherwise
string backend            # the one really used, never "auto"
string device             # "cpu" or "cuda:N"
string dtype              # "float64" or "float32"
