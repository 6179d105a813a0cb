# Changes to the scene that IK avoids, applied in this order. If any is bad, none is applied.

std_msgs/Header header  # frame_id is the poses' frame: empty, a link of the robot or a tf2 frame at the stamp
string id               # returned unchanged, to match the reply on a topic
bool clear              # first remove every object and allowed pair
SceneObject[] objects   # in order
string[] allow          # two names each: links or objects that may touch
string[] forbid         # two names each: allowed pairs to check again
float64[<=1] margin     # optional: metres to keep from every obstacle
