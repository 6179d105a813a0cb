<?xml version="1.0"?>
<!-- A made-up arm with seven joints, for the demo and the examples. -->
<robot name="demo_arm">
  <link name="base">
    <collision> <origin xyz="0 0 0.07"/> <geometry> <cylinder radius="0.07" length="0.14"/> </geometry> </collision>
  </link>
  <link name="shoulder">
    <collision> <origin xyz="0 0 0.075"/> <geometry> <cylinder radius="0.05" length="0.15"/> </geometry> </collision>
  </link>
  <link name="upper_arm">
    <collision> <origin xyz="0 0 0.095"/> <geometry> <cylinder radius="0.04" length="0.19"/> </geometry> </collision>
  </link>
  <link name="elbow">
    <collision> <origin xyz="0 0 0.1"/> <geometry> <cylinder radius="0.04" length="0.2"/> </geometry> </collision>
  </link>
  <link name="forearm">
    <collision> <origin xyz="0 0 0.095"/> <geometry> <cylinder radius="0.035" length="0.19"/> </geometry> </collision>
  </link>
  <link name="wrist">
    <collision> <origin xyz="0 0 0.075"/> <geometry> <cylinder radius="0.03" length="0.15"/> </geometry> </collision>
  </link>
  <link name="hand">
    <collision> <origin xyz="0 0 0.0375"/> <geometry> <cylinder radius="0.025" length="0.075"/> </geometry> </collision>
  </link>
  <link name="flange">
    <collision> <origin xyz="0 0 0.045"/> <geometry> <cylinder radius="0.02" length="0.09"/> </geometry> </collision>
  </link>
  <link name="tool"/>
  <joint name="shoulder_pan" type="revolute">
    <parent link="base"/> <child link="shoulder"/> <origin xyz="0 0 0.15"/> <axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" velocity="2" effort="100"/>
  </joint>
  <joint name="shoulder_lift" type="revolute">
    <parent link="shoulder"/> <child link="upper_arm"/> <origin xyz="0 0 0.15"/> <axis xyz="0 1 0"/>
    <limit lower="-2.0" upper="2.0" velocity="2" effort="100"/>
  </joint>
  <joint name="upper_arm_roll" type="revolute">
    <parent link="upper_arm"/> <child link="elbow"/> <origin xyz="0 0 0.2"/> <axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" velocity="2" effort="100"/>
  </joint>
  <joint name="elbow_bend" type="revolute">
    <parent link="elbow"/> <child link="forearm"/> <origin xyz="0 0 0.2"/> <axis xyz="0 1 0"/>
    <limit lower="-2.4" upper="2.4" velocity="2" effort="100"/>
  </joint>
  <joint name="forearm_roll" type="revolute">
    <parent link="forearm"/> <child link="wrist"/> <origin xyz="0 0 0.2"/> <axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" velocity="2" effort="100"/>
  </joint>
  <joint name="wrist_bend" type="revolute">
    <parent link="wrist"/> <child link="hand"/> <origin xyz="0 0 0.15"/> <axis xyz="0 1 0"/>
    <limit lower="-2.0" upper="2.0" velocity="2" effort="100"/>
  </joint>
  <joint name="flange_roll" type="revolute">
    <parent link="hand"/> <child link="flange"/> <origin xyz="0 0 0.08"/> <axis xyz="0 0 1"/>
    <limit lower="-3.0" upper="3.0" velocity="2" effort="100"/>
  </joint>
  <joint name="tool_mount" type="fixed">
    <parent link="flange"/> <child link="tool"/> <origin xyz="0 0 0.1"/>
  </joint>
</robot>
