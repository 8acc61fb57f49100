<mujoco model="quadruped">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>

  <asset>
    <texture type="skybox" builtin="gradient" rgb1="0.6 0.75 0.9" rgb2="0.95 0.97 1" width="64" height="64"/>
    <texture name="tiles" type="2d" builtin="checker" rgb1="0.5 0.55 0.5" rgb2="0.7 0.75 0.7" width="64" height="64"/>
    <material name="tiles" texture="tiles" texuniform="true" texrepeat="2 2"/>
  </asset>

  <default>
    <!-- The robot's parts touch the floor, and not each other. -->
    <geom contype="1" conaffinity="0" friction="0.8" rgba="0.25 0.3 0.35 1"/>
    <joint axis="0 1 0" armature="0.01" damping="0.2" frictionloss="0.05"/>
    <position kp="25" kv="0.5" forcerange="-15 15" inheritrange="1"/>
    <default class="roll"><joint axis="1 0 0" range="-0.6 0.6"/><geom size="0.035" mass="0.3"/></default>
    <default class="hip">
      <joint range="-0.5 2"/>
      <geom type="capsule" fromto="0 0 0 0 0 -0.17" size="0.02" mass="0.4"/>
    </default>
    <default class="knee">
      <joint range="-2.5 -0.5"/>
      <geom type="capsule" fromto="0 0 0 0 0 -0.17" size="0.016" mass="0.15"/>
    </default>
  </default>

  <worldbody>
    <light directional="true" dir="0.2 0.4 -1" pos="0 0 3"/>
    <geom name="floor" type="plane" size="0 0 0.1" conaffinity="1" friction="0.1" material="tiles" rgba="1 1 1 1"/>
    <body name="trunk" pos="0 0 0.36">
      <freejoint/>
      <geom type="box" size="0.2 0.07 0.04" mass="4" rgba="0.9 0.55 0.15 1"/>
      <site name="imu"/>
      <camera name="track" mode="trackcom" pos="0.3 -1.2 0.3" xyaxes="1 0.25 0 -0.06 0.24 1"/>
      <body pos="0.16 0.1 0" childclass="roll">
        <joint name="front_left_roll"/><geom/>
        <body childclass="hip">
          <joint name="front_left_hip"/><geom/>
          <body name="front_left_shin" pos="0 0 -0.17" childclass="knee">
            <joint name="front_left_knee"/><geom/><site name="front_left_foot" pos="0 0 -0.17"/>
          </body>
        </body>
      </body>
      <body pos="0.16 -0.1 0" childclass="roll">
        <joint name="front_right_roll"/><geom/>
        <body childclass="hip">
          <joint name="front_right_hip"/><geom/>
          <body name="front_right_shin" pos="0 0 -0.17" childclass="knee">
            <joint name="front_right_knee"/><geom/><site name="front_right_foot" pos="0 0 -0.17"/>
          </body>
        </body>
      </body>
      <body pos="-0.16 0.1 0" childclass="roll">
        <joint name="rear_left_roll"/><geom/>
        <body childclass="hip">
          <joint name="rear_left_hip"/><geom/>
          <body name="rear_left_shin" pos="0 0 -0.17" childclass="knee">
            <joint name="rear_left_knee"/><geom/><site name="rear_left_foot" pos="0 0 -0.17"/>
          </body>
        </body>
      </body>
      <body pos="-0.16 -0.1 0" childclass="roll">
        <joint name="rear_right_roll"/><geom/>
        <body childclass="hip">
          <joint name="rear_right_hip"/><geom/>
          <body name="rear_right_shin" pos="0 0 -0.17" childclass="knee">
            <joint name="rear_right_knee"/><geom/><site name="rear_right_foot" pos="0 0 -0.17"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position joint="front_left_roll"/><position joint="front_left_hip"/><position joint="front_left_knee"/>
    <position joint="front_right_roll"/><position joint="front_right_hip"/><position joint="front_right_knee"/>
    <position joint="rear_left_roll"/><position joint="rear_left_hip"/><position joint="rear_left_knee"/>
    <position joint="rear_right_roll"/><position joint="rear_right_hip"/><position joint="rear_right_knee"/>
  </actuator>

  <sensor>
    <velocimeter name="velocity" site="imu"/>
    <gyro name="spin" site="imu"/>
  </sensor>

  <keyframe>
    <key name="home" qpos="0 0 0.277  1 0 0 0  0 0.7 -1.4  0 0.7 -1.4  0 0.7 -1.4  0 0.7 -1.4"
         ctrl="0 0.7 -1.4  0 0.7 -1.4  0 0.7 -1.4  0 0.7 -1.4"/>
  </keyframe>
</mujoco>
