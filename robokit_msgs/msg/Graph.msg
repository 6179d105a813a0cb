# A pose graph, and what to report about it besides its poses.

bool planar                  # poses are x y yaw instead of x y z qx qy qz qw
uint64[] keys                # of the poses with a guess
float64[] poses              # their guesses in the graph's frame, one after another; metres and radians
uint64[] keys_without_guess  # further poses; a graph with no keys at all takes them from its edges
uint64[] fixed_keys          # poses held at their guesses
Edges[] edges                # numbered from 0 through all the groups, in order
uint64[] marginal_keys       # poses whose covariance is wanted
Edges[] candidates           # edges to score without adding them
bool diagnose                # whether to fill GraphSolution.findings
