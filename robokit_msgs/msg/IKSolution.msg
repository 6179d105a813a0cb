# The reply to an IKProblem: one row per target, or `count` rows with DISTINCT.
# A row without success holds the closest configuration found. Do not execute it.

std_msgs/Header header       # the request's
string id                    # the request's
Outcome outcome              # check this first
string[] joint_names         # the order of `positions`
float64[] positions          # per row and joint, within the limits; radians or metres
bool[] success               # per row, whether every tip is within the tolerances, and it is free if `collision_checked`
bool collision_checked       # false if the option `collisions` is off, or the robot's geometry could not be loaded
string[] colliding           # per row, the two links or objects that collide, or two empty names; empty if no row collides
float64[] position_error     # per row, of the worst tip; metres
float64[] orientation_error  # per row, of the worst tip; radians
bool[] out_of_reach          # per row, whether the target is provably too far away
uint8[] at_limit             # per row and joint, 1 at a limit and else 0
float64[] tip_poses          # per row and tip, x y z qx qy qz qw in the base frame (with a free base, the world)
float64[] base_poses         # per row with a free base, in the world: x y z qx qy qz qw, or x y yaw if planar
float64[] limit_margin       # on request, per row, the least distance to a limit; radians or metres
float64[] manipulability     # on request, per row, the product of the Jacobian's singular values
Convergence convergence      # one problem per row
