# A solver option for one request, in place of the node's parameter. docs/parameters.md lists them.

string name   # without the "graph." or "ik." prefix, such as "optimizer"
string value  # as typed on a command line, such as "lbfgs", "1e-6", "true" or "1,0.5,0.1"
