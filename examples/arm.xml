<mujoco model="arm">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>

  <asset>
    <texture type="skybox" builtin="gradient" rgb1="0.6 0.75 0.9" rgb2="0.95 0.97 1" width="64" height="64"/>
    <texture name="tiles" type="2d" builtin="checker" rgb1="0.5 0.55 0.5" rgb2="0.7 0.75 0.7" width="64" height="64"/>
    <material name="tiles" texture="tiles" texuniform="true" texrepeat="5 5"/>
  </asset>

  <default>
    <!-- The palm, the fingers, the cube and the table collide, and the links do not. -->
    <geom type="capsule" contype="0" conaffinity="0" rgba="0.9 0.55 0.15 1"/>
    <joint axis="0 1 0" armature="0.02" damping="2"/>
    <position kp="100" forcerange="-20 20" inheritrange="1"/>
    <default class="finger">
      <joint type="slide" range="0 0.04" armature="0.05" damping="8"/>
      <geom type="box" size="0.012 0.005 0.03" mass="0.03" contype="1" solref="0.01" rgba="0.25 0.3 0.35 1"/>
    </default>
  </default>

  <worldbody>
    <light pos="0.6 -0.4 2" dir="-0.2 0.2 -1"/>
    <camera name="track" pos="0.85 -0.65 0.45" xyaxes="0.75 0.66 0 -0.22 0.25 0.94"/>
    <geom name="table" type="plane" size="0 0 0.1" conaffinity="1" material="tiles" rgba="1 1 1 1"/>
    <body pos="0 0 0.1">
      <joint name="turn" axis="0 0 1" range="-1.5 1.5"/>
      <geom type="cylinder" size="0.05 0.05" pos="0 0 -0.05" mass="1" rgba="0.25 0.3 0.35 1"/>
      <body>
        <joint name="shoulder" range="-0.8 1.6"/>
        <geom fromto="0 0 0 0 0 0.3" size="0.028" mass="0.4"/>
        <body pos="0 0 0.3">
          <joint name="elbow" range="0 2.7"/>
          <geom fromto="0 0 0 0 0 0.28" size="0.022" mass="0.3"/>
          <body pos="0 0 0.28">
            <joint name="wrist" range="-0.5 2"/>
            <geom fromto="0 0 0 0 0 0.04" size="0.018" mass="0.05"/>
            <geom name="palm" fromto="0 -0.045 0.05 0 0.045 0.05" size="0.015" mass="0.1" contype="1"/>
            <site name="gripper" pos="0 0 0.105" rgba="0 0 0 0"/>
            <body pos="0 0.005 0.09" childclass="finger"><joint name="left_finger"/><geom/></body>
            <body pos="0 -0.005 0.09" childclass="finger"><joint name="right_finger" axis="0 -1 0"/><geom/></body>
          </body>
        </body>
      </body>
    </body>
    <body name="box" pos="0.35 0 0.02">
      <freejoint/>
      <geom type="box" size="0.02 0.02 0.02" mass="0.05" contype="1" conaffinity="1" solref="0.01" rgba="0.2 0.5 0.9 1"/>
    </body>
  </worldbody>

  <equality>
    <joint joint1="left_finger" joint2="right_finger" solref="0.01"/>
  </equality>

  <actuator>
    <position joint="turn"/><position joint="shoulder"/><position joint="elbow"/><position joint="wrist"/>
    <position joint="left_finger" kp="400"/>
  </actuator>

  <keyframe>
    <key name="home" qpos="0 0.3 1.6 1.24  0.04 0.04  0.35 0 0.02 1 0 0 0" ctrl="0 0.3 1.6 1.24 0.04"/>
  </keyframe>
</mujoco>
