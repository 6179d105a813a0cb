# IK targets to solve as one batch.

uint8 ANY=0       # any solution, fastest
uint8 NEAREST=1   # the solution nearest the seed
uint8 DISTINCT=2  # up to `count` different solutions per target, nearest first
uint8 SEQUENCE=3  # each `count` targets in a row are waypoints, solved on one branch

std_msgs/Header header  # frame_id is the targets' frame: empty for the base, else a link of the robot or a tf2 frame at the stamp
string id               # returned unchanged, to match the reply on a topic
Chain chain             # what to solve for
float64[] targets       # per problem and tip, x y z qx qy qz qw; metres
string[] joint_names    # the order of `seeds` and `posture`, with other joints allowed, which then place their links; if empty, that of the reply
float64[] seeds         # optional, one row for all problems or one each, else the joint states; radians or metres
float64[] base_seeds    # optional with a free base, likewise: x y z qx qy qz qw, or x y yaw if planar
float64[] posture       # optional with ANY, like `seeds`: the joints to stay near as far as the goal allows
uint8 mode              # one of the above
uint32 count            # see DISTINCT and SEQUENCE
float64 max_step        # for SEQUENCE, the most that a joint may move between waypoints; radians or metres
bool with_quality       # whether to fill `limit_margin` and `manipulability`
Option[] options        # for this request only, such as the tolerances
float64 deadline        # seconds after arrival at which the best result so far is returned; 0 is the node's default
