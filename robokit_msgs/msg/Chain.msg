# The part of the robot that a request is about. Empty `base`, `tips` and `group` mean the node's parameters.

string base               # the link in whose frame all poses are
string group              # a group of the SRDF, which gives whichever of `base` and `tips` is empty
string[] tips             # the links to place
float64[] tools           # optional, one for all tips or one each: the tool point in the tip's frame, x y z qx qy qz qw
string[] free_axes        # optional, one for all tips or one each: axes of the target left free, such as "rx ry rz"
string[] locked_names     # joints to hold
float64[] locked_values   # where to hold them; radians or metres
string free_base          # "planar" or "spatial" to solve for the pose of `base` too; poses are then in the world
