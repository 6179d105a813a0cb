# Pose graphs to solve as one batch.

std_msgs/Header header  # frame_id is the graphs' frame; returned unchanged
string id               # returned unchanged, to match the reply on a topic
Graph[] graphs          # of any sizes
Option[] options        # for this request only
float64 deadline        # seconds after arrival at which the best result so far is returned; 0 is the node's default
