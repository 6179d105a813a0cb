<?xml version="1.0"?>
<!-- A made-up arm with seven joints, for the demo and the examples. -->
<robot name="demo_arm">
  <link name="base"/>
  <link name="shoulder"/>
  <link name="upper_arm"/>
  <link name="elbow"/>
  <link name="forearm"/>
  <link name="wrist"/>
  <link name="hand"/>
  <link name="flange"/>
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
