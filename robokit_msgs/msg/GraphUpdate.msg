# An operation on a live graph, which the node keeps by name. It applies whole or not at all.

uint8 UPDATE=0  # remove, then add; update number 1 creates the graph
uint8 QUERY=1   # change nothing, and reply with every pose
uint8 RESET=2   # forget the graph, so that its next update is number 1
uint8 SAVE=3    # write it to `file` in the node's state directory
uint8 LOAD=4    # replace it by `file` from the node's state directory

std_msgs/Header header    # frame_id is the map frame; the stamp is that of `odometry_pose`
string id                 # returned unchanged, to match the reply on a topic
string name               # of the graph: letters, digits, "_" and "-"
uint8 operation           # one of the above
uint64 number             # of an UPDATE: one more than the last, so that a lost or repeated one is refused
uint64[] remove_keys      # poses to remove, with their edges
uint64[] remove_edges     # numbers of edges to remove; a live graph numbers its edges from 0 and reuses none
Graph graph               # what to add, and what to report; an edge waits until both of its poses exist
bool solve                # solve if a loop has closed, and then reply with every pose, not just those added
string file               # for SAVE and LOAD: letters, digits, "_" and "-"
uint64 odometry_key       # the pose that `odometry_pose` is of
float64[] odometry_pose   # optional: that pose in the odometry frame, from which map→odom follows (REP-105)
Option[] options          # for this solve only
float64 deadline          # seconds after arrival at which the solve is cut short; the update still applies
