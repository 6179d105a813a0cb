# The parameters that people change most, at their defaults. docs/parameters.md lists them all.
# A near miss of a name stops the node; any other unknown name gets a warning.
# Most can also be changed by `ros2 param set`.
/**:
  ros__parameters:
    # Set it to false if a lifecycle manager configures and activates the node.
    autostart: true
    # Live graphs survive a restart, by default under ROS_HOME. `record` saves failed or slow requests there too.
    keep_state: true
    state_directory: ""
    record: false

    graph:
      optimizer: lm  # lm, lbfgs or bfgs
      backend: numpy  # numpy, torch, auto, or a plugin
      robust: none  # huber, cauchy or gnc if loop closures may be false
      time_limit: 0.0  # seconds; 0 is no limit

    ik:
      optimizer: lm
      backend: numpy
      position_tolerance: 1.0e-5  # metres
      orientation_tolerance: 1.0e-4  # radians
      max_attempts: 512  # seeds per target
      # The chain for requests that name none, and for tracking:
      # base: base_link
      # tips: [tool0]
