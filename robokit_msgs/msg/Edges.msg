# Factors of one kind. A pose is x y z qx qy qz qw, or x y yaw in a planar graph; metres and radians.

uint8 BETWEEN=0         # measurement: the pose of `to` in the frame of `from`
uint8 POSE_PRIOR=1      # measurement: the pose of `to` in the graph's frame
uint8 POSITION_PRIOR=2  # measurement: a position in the graph's frame, then its lever arm in the frame of `to`
uint8 GRAVITY=3         # measurement: a direction in the frame of `to`, then the same in the graph's frame

uint8 TRANSLATION_FIRST=0  # axes x y z rx ry rz (planar: x y yaw) of the measured pose's own frame
uint8 ROTATION_FIRST=1     # the same with the rotation first, as in GTSAM's Pose3
uint8 PARENT_AXES=2        # translation first about the parent frame's axes, as in PoseWithCovariance (REP-103)

uint8 kind              # BETWEEN, POSE_PRIOR, POSITION_PRIOR or GRAVITY
uint64[] from_keys      # one per edge for BETWEEN; otherwise empty
uint64[] to_keys        # one per edge
float64[] measurements  # one after another, as `kind` says
float64[] information   # row-major matrices in 1/m² and 1/rad², one for all edges or one each; 3×3 for GRAVITY
float64[] covariance    # the same in m² and rad², in place of `information`
uint8 order             # of the matrices of BETWEEN and POSE_PRIOR
bool[] trusted          # per edge, exempt from robust losses; if empty, pose priors and consecutive keys are
