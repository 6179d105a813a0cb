# A change to one object of the scene. Its pose is in the frame of the update's header. If that is empty, it is in the
# frame of the link that carries the object, or else of the URDF's root link.

uint8 ADD=0     # or replace; it needs exactly one of `primitive`, `mesh` and `points`, and with `link` it is attached
uint8 MOVE=1    # to `pose`
uint8 REMOVE=2  # with the pairs that were allowed for it
uint8 ATTACH=3  # to `link`; without a pose, it stays where the joint states say that it is
uint8 DETACH=4  # likewise

string name                               # unique in the scene
uint8 operation                           # one of the above
geometry_msgs/Pose[<=1] pose              # optional but for MOVE
shape_msgs/SolidPrimitive[<=1] primitive  # a box, a sphere or a cylinder
shape_msgs/Mesh[<=1] mesh                 # solid if it is closed
float64[] points                          # x y z of each; metres
string link                               # the link that carries it
string[] touch_links                      # other links that it may touch
