# The reply to a PoseGraphProblem.

std_msgs/Header header    # the request's
string id                 # the request's
Outcome outcome           # check this first
GraphSolution[] graphs    # in the order of the request
Convergence convergence   # one problem per graph
