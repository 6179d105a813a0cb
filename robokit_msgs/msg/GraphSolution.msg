# The result for one Graph.

uint64[] keys             # `keys`, then `keys_without_guess`; sorted if they came from the edges
float64[] poses           # in the graph's frame and the order of `keys`: x y z qx qy qz qw, or x y yaw
float64[] chi2            # per edge, its weighted squared error at these poses; no unit
uint64[] outliers         # numbers of the edges that a robust solve rejected
uint64[] repaired_edges   # numbers of the edges whose indefinite information was cut to its diagonal
uint64[] anchors          # keys of the poses that were held because nothing else held their component
string initialization     # the start that was used: "given" or "chordal"
float64[] covariances     # per marginal key, row-major, translation first, in the pose's own frame; m² and rad²
float64[] candidate_chi2  # per candidate, its squared Mahalanobis distance; no unit
string[] findings         # on request: the fit, the worst edges, components and free directions, in words
