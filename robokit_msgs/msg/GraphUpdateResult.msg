# The reply to a GraphUpdate.

std_msgs/Header header    # the request's
string id                 # the request's
Outcome outcome           # check this first
uint64 last_number        # of the last update that the graph holds, also when this one was refused
uint64[] edge_numbers     # the live numbers of the edges that `graph.chi2` describes, or of those just added
uint64 waiting_edges      # how many edges still wait for a pose
GraphSolution graph       # `outliers` and `repaired_edges` hold live numbers
Convergence convergence   # one problem if a solve ran; otherwise empty
