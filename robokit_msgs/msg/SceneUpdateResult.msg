# The reply to a SceneUpdate. Every solve that starts after it sees the change.

std_msgs/Header header  # the request's
string id               # the request's
Outcome outcome         # check this first
string[] names          # of all objects in the scene now
