<?xml version="1.0"?>
<package format="3">
  <name>robokit_ros</name>
  <version>0.1.0</version>
  <description>A ROS 2 solver node for pose graphs and inverse kinematics.</description>
  <maintainer email="maintainers@robokit-ros.example">robokit_ros maintainers</maintainer>
  <license>Apache-2.0</license>

  <!-- colcon does not look below a package.xml, so setup.py builds robokit_msgs with these. -->
  <buildtool_depend>ament_cmake</buildtool_depend>
  <buildtool_depend>rosidl_default_generators</buildtool_depend>
  <depend>action_msgs</depend>
  <depend>geometry_msgs</depend>
  <depend>shape_msgs</depend>
  <depend>std_msgs</depend>
  <exec_depend>rosidl_default_runtime</exec_depend>

  <exec_depend>rclpy</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>lifecycle_msgs</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-scipy</exec_depend>
  <exec_depend>python3-numba</exec_depend>
  <exec_depend>python3-matplotlib</exec_depend>
  <exec_depend>python3-click</exec_depend>
  <exec_depend>python3-tqdm</exec_depend>
  <exec_depend>python3-lxml</exec_depend>
  <exec_depend>python3-yaml</exec_depend>
  <exec_depend>python3-collada</exec_depend>
  <exec_depend>python3-trimesh-pip</exec_depend>

  <test_depend>python3-pytest</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
