"""Seeded random MJCF models that use every feature of the simd physics."""

import mujoco
import numpy as np

SHAPES = ("sphere", "capsule", "capsule", "box", "cylinder", "ellipsoid", "mesh")
FRAME_SENSORS = ("framepos", "framequat", "framexaxis", "framezaxis", "framelinvel", "frameangvel")
ACCELERATIONS = ("framelinacc", "frameangacc")
SITE_SENSORS = ("touch", "accelerometer", "velocimeter", "gyro", "force", "torque", "magnetometer")


class _Writer:
    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.joints: list[tuple[str, str]] = []
        self.geoms: list[tuple[str, str]] = []
        self.bodies: list[str] = []
        self.tendons: list[str] = []
        self.integrator = self.pick("Euler", "RK4", "implicitfast")

    def numbers(self, low, high, count=1) -> str:
        return " ".join(f"{x:.4f}" for x in self.random.uniform(low, high, count))

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def maybe(self, text: str, chance: float = 0.3) -> str:
        return text if self.random.random() < chance else ""

    def softness(self, suffix: str = "") -> str:
        solref = self.pick(
            self.numbers([0.004, 0.5], [0.05, 1.2], 2), self.numbers([-3000, -90], [-500, -20], 2)
        )
        solimp = (
            f"{self.numbers([0.2, 0.9, 0.001, 0.2], [0.9, 0.99, 0.05, 0.8], 4)} {self.pick(1, 2, 2.5, 3)}"
        )
        return self.maybe(f'solref{suffix}="{solref}" ') + self.maybe(f'solimp{suffix}="{solimp}" ')

    def geom(self, body: str) -> str:
        shape, name = self.pick(*SHAPES), f"geom{len(self.geoms)}"
        self.geoms.append((name, body))
        return (
            f'<geom name="{name}" type="{shape}" size="{self.numbers(0.04, 0.12, 3)}" '
            f'pos="{self.numbers(-0.05, 0.05, 3)}" quat="{self.numbers(-1, 1, 4)}" '
            f'condim="{self.pick(1, 3, 3, 4, 6)}" '
            f'friction="{self.numbers([0.3, 0.002, 0.001], [1.5, 0.03, 0.02], 3)}" {self.softness()}'
            + self.maybe('priority="1" ')
            + self.maybe(f'margin="{self.numbers(0, 0.01)}" gap="{self.numbers(0, 0.01)}" ')
            + ('mesh="stone" ' if shape == "mesh" else "")
            + "/>"
        )

    def joint(self, kind: str) -> str:
        name = f"joint{len(self.joints)}"
        self.joints.append((name, kind))
        text = f'<joint name="{name}" type="{kind}" armature="{self.numbers(0.005, 0.05)}" '
        text += self.maybe(f'damping="{self.numbers(0, 1)}" ', 0.6) + self.maybe(
            f'stiffness="{self.numbers(0, 5)}" '
        )
        text += self.maybe(f'frictionloss="{self.numbers(0, 0.5)}" {self.softness("friction")}')
        if kind != "free":
            text += f'pos="{self.numbers(-0.05, 0.05, 3)}" axis="{self.numbers(-1, 1, 3)}" '
            low = "0" if kind == "ball" else self.numbers(-0.5, -0.1)
            margin = self.pick(0, 0, 0.05, 0.6)
            text += self.maybe(
                f'range="{low} {self.numbers(0.1, 0.5)}" margin="{margin}" {self.softness("limit")}', 0.6
            )
        if kind in ("hinge", "slide"):
            text += self.maybe(f'ref="{self.numbers(-0.1, 0.1)}" springref="{self.numbers(-0.3, 0.3)}" ')
            text += self.maybe('actuatorfrcrange="-1 1.5" ') + self.maybe('actuatorgravcomp="true" ')
        return text + "/>"

    def body(self, joints: list[str], position: str, depth: int) -> str:
        name = f"body{len(self.bodies)}"
        self.bodies.append(name)
        text = f'<body name="{name}" pos="{position}" quat="{self.numbers(-1, 1, 4)}" '
        text += self.maybe(f'gravcomp="{self.numbers(-1, 1)}"', 0.2) + ">"
        text += "".join(map(self.joint, joints)) + self.geom(name)
        shape = self.pick("sphere", "capsule", "box", "ellipsoid", "cylinder")
        text += f'<site name="{name}" type="{shape}" size="{self.numbers(0.05, 0.15, 3)}" '
        text += f'pos="{self.numbers(-0.05, 0.05, 3)}" quat="{self.numbers(-1, 1, 4)}"/>'
        for child in range(self.pick(1, 2) if depth == 2 else depth):
            joints = self.pick(
                ["hinge"], ["hinge"], ["slide"], ["ball"], ["hinge", "slide"], [] if child else ["hinge"]
            )
            text += self.body(joints, self.numbers(-0.2, 0.2, 3), self.pick(0, depth - 1))
        return text + "</body>"

    def scalar_joints(self, count: int) -> list[str]:
        """At most so many."""
        names = [name for name, kind in self.joints if kind in ("hinge", "slide")]
        return self.random.permutation(names)[:count].tolist()

    def tendon(self) -> str:
        self.tendons.append(name := f"tendon{len(self.tendons)}")
        text = f'name="{name}" ' + self.maybe(f'damping="{self.numbers(0, 2)}" ', 0.5)
        text += self.maybe(f'frictionloss="{self.numbers(0, 0.5)}" {self.softness("friction")}')
        text += self.maybe(f'range="0.05 {self.numbers(0.2, 0.6)}" {self.softness("limit")}')
        text += self.maybe('actuatorfrcrange="-0.5 0.7" ')
        rest = self.pick("-1", "0.1", "0.1 0.3", "0 0.2")
        text += self.maybe(f'stiffness="{self.numbers(1, 30)}" springlength="{rest}" ', 0.7)
        if (joints := self.scalar_joints(3)) and self.random.random() < 0.4:
            path = "".join(f'<joint joint="{each}" coef="{self.numbers(-1, 1)}"/>' for each in joints)
            return f"<fixed {text}>{path}</fixed>"

        def run() -> str:
            first, last = self.random.permutation([*self.bodies, "post"])[:2]
            side = self.pick("", 'sidesite="beside"', 'sidesite="within"')
            wrap = self.maybe(f'<geom geom="{self.pick("ball", "drum")}" {side}/>', 0.7)
            return f'<site site="{first}"/>{wrap}<site site="{last}"/>'

        return f"<spatial {text}>{run()}" + self.maybe(f'<pulley divisor="2"/>{run()}') + "</spatial>"

    def equality(self) -> str:
        kind, soft = (
            self.pick("connect", "weld", "joint", "tendon"),
            self.softness() + self.maybe('active="false"', 0.1),
        )
        if kind in ("joint", "tendon"):
            names = (self.scalar_joints(2) if kind == "joint" else self.tendons)[: self.pick(1, 2, 2)]
            ends = " ".join(f'{kind}{k}="{name}"' for k, name in enumerate(names, start=1))
            return f'<{kind} {ends} polycoef="{self.numbers(-0.3, 0.3, 5)}" {soft}/>' if names else ""
        first, second = self.bodies[-1], self.pick(*self.bodies[:-1])
        by_bodies = f'body1="{first}" body2="{second}" anchor="{self.numbers(-0.1, 0.1, 3)}"'
        scale = f'torquescale="{self.numbers(0.1, 1)}"' if kind == "weld" else ""
        ends = self.pick(by_bodies, f'site1="{first}" site2="{second}"')
        return f"<{kind} {ends} {scale} {soft}/>"

    def actuator(self, name: str, target: str, gears: int) -> str:
        affine = f'gaintype="affine" gainprm="{self.numbers(-0.5, 1, 3)}" '
        affine += f'biastype="affine" biasprm="{self.numbers(-2, 0, 3)}" '
        dynamics = f'dyntype="{self.pick("integrator", "filter", "filterexact")}" '
        dynamics += f'dynprm="{self.numbers(0.01, 0.1)}" '
        dynamics += self.maybe('actrange="-0.1 0.2" ', 0.5) + self.maybe('actearly="true" ', 0.5)
        servo = f'position kp="{self.numbers(1, 20)}" kv="{self.numbers(0, 1)}"'
        muscle = f'muscle lengthrange="-0.5 0.7" force="{self.pick(-1, 3)}" scale="5" '
        muscle += f'tausmooth="{self.pick(0, 0.4)}"'
        tag = self.pick(
            "motor",
            servo,
            f"general {affine}",
            f"general {affine}{dynamics}",
            servo if "site" in target else muscle,
        )
        limits = self.maybe('ctrlrange="-0.7 0.5" ', 0.5) + self.maybe('forcerange="-1 2" ')
        if self.integrator != "RK4":
            interpolation = self.pick("zoh", "linear", "cubic")
            limits += self.maybe(f'delay="{self.numbers(0.001, 0.05)}" nsample="9" interp="{interpolation}" ')
        return f'<{tag} name="{name}" {target} gear="{self.numbers(0.5, 2, gears)}" {limits}/>'

    def actuators(self) -> str:
        text = "".join(
            self.actuator(
                name, f'{self.pick("joint", "jointinparent")}="{name}"', {"free": 6, "ball": 3}.get(kind, 1)
            )
            for name, kind in self.joints
        )
        text += "".join(self.actuator(name, f'tendon="{name}"', 1) for name in self.tendons)
        reference = self.maybe(f'refsite="{self.pick("post", *self.bodies[:-1])}"', 0.5)
        return text + self.maybe(self.actuator("jet", f'site="{self.bodies[-1]}" {reference}', 6), 0.6)

    def contact_sensor(self) -> str:
        reduce = self.pick("none", "maxforce", "netforce", "netforce")
        data = "found force torque dist pos normal tangent" + " linvel angvel" * (reduce != "netforce")
        sides = [
            self.pick(
                "",
                f'geom{k}="{self.pick(*self.geoms)[0]}"',
                f'body{k}="{self.pick(*self.bodies)}"',
                f'subtree{k}="body0"',
            )
            for k in (1, 2)
        ]
        first = self.pick(sides[0], sides[0], f'site="{self.pick(*self.bodies)}"')
        # Contacts that exert no force would tie for the last places.
        data = {"none": "found", "maxforce": "found force torque"}.get(reduce, data)
        count = 1 if reduce == "netforce" else 2
        return f'<contact {first} {sides[1]} reduce="{reduce}" data="{data}" num="{count}"/>'

    def sensors(self) -> str:
        def frame(prefix: str) -> str:
            kind = self.pick("body", "xbody", "site")
            return f'{prefix}type="{kind}" {prefix}name="{self.pick(*self.bodies)}" '

        text = "".join(f"<{tag} {frame('obj')}{self.maybe(frame('ref'), 0.5)}/>" for tag in FRAME_SENSORS)
        text += "".join(f"<{tag} {frame('obj')}/>" for tag in ACCELERATIONS)
        text += "".join(self.contact_sensor() for _ in range(3))
        text += f'<rangefinder site="{self.pick(*self.bodies)}" data="dist dir origin point normal depth"/>'
        text += "".join(f'<tendon{tag} tendon="{name}"/>' for tag in ("pos", "vel") for name in self.tendons)
        cutoff = 'cutoff="2"'
        text += "".join(
            f'<{tag} site="{self.pick(*self.bodies)}" {self.maybe(cutoff, 0.1)}/>' for tag in SITE_SENSORS
        )
        text += "".join(
            f'<{tag} body="{self.pick(*self.bodies)}"/>'
            for tag in ("subtreecom", "subtreelinvel", "subtreeangmom")
        )
        joint, kind = self.joints[-1]
        tags = {"ball": ("ballquat", "ballangvel"), "free": ()}.get(
            kind, ("jointpos", "jointvel", "jointactuatorfrc")
        )
        text += "".join(f'<{tag} joint="{joint}"/>' for tag in tags)
        return text + "".join(f'<actuator{tag} actuator="{joint}"/>' for tag in ("pos", "vel", "frc"))

    def model(self) -> str:
        options = f'timestep="{self.numbers(0.002, 0.006)}" integrator="{self.integrator}" '
        options += f'cone="{self.pick("pyramidal", "elliptic")}" impratio="{self.pick(1, 1, 3, 20)}" '
        options += self.maybe('density="300" viscosity="0.05" wind="0.5 -1 0.2"')
        flags = "".join(
            self.maybe(f'{flag}="disable" ', 0.1) for flag in ("eulerdamp", "refsafe", "clampctrl", "spring")
        )
        root = self.pick(["free"], ["free"], ["slide", "slide", "hinge"], ["ball"])
        world = self.body(root, "0 0 0.15", 2)
        if self.random.random() < 0.4:
            world += self.body(["free"], "0.1 0 0.4", 0)
        world += self.maybe('<body mocap="true" pos="0.2 0.1 0.05"><geom size="0.1"/></body>')
        (geom, _), last = self.geoms[0], self.bodies[-1]
        friction = self.numbers([0.3, 0.3, 0.002, 0.001, 0.001], [1.5, 1.5, 0.03, 0.02, 0.02], 5)
        contact = self.maybe(
            f'<pair geom1="floor" geom2="{geom}" condim="{self.pick(3, 6)}" friction="{friction}" '
            f"{self.softness()}/>"
        )
        contact += self.maybe(f'<exclude body1="body0" body2="{last}"/>')
        tendons = "".join(self.tendon() for _ in range(self.pick(0, 1, 2)))
        equalities = "".join(self.equality() for _ in range(self.pick(0, 1, 2)))
        ground = self.pick(*['type="plane" size="9 9 1"'] * 2, 'type="hfield" hfield="hills" pos="0 0 -0.05"')
        return f"""
        <mujoco>
          <compiler angle="radian"/>
          <option {options}><flag {flags}/></option>
          <asset>
            <mesh name="stone" vertex="{self.numbers(-0.1, 0.1, 36)}"/>
            <hfield name="hills" nrow="12" ncol="15" size="2 1.5 0.1 0.5"
                    elevation="{self.numbers(0, 1, 180)}"/>
          </asset>
          <worldbody>
            <geom name="floor" {ground} euler="{self.pick("0 0 0", "0.1 -0.2 0.5")}"/>
            <site name="post" pos="0.5 0.1 0.6"/>
            <site name="beside" pos="0.25 0.1 0.7"/>
            <site name="within" pos="0.25 0 0.41"/>
            <geom name="ball" pos="0.25 0 0.4" size="0.08" contype="0" conaffinity="0"/>
            <geom name="drum" pos="0.25 0 0.4" size="0.07 0.1" type="cylinder" euler="1.4 0.2 0"/>
            {world}
          </worldbody>
          <contact>{contact}</contact>
          <tendon>{tendons}</tendon>
          <equality>{equalities}</equality>
          <actuator>{self.actuators()}</actuator>
          <sensor>{self.sensors()}</sensor>
        </mujoco>"""


def random_model(seed: int) -> mujoco.MjModel:
    return mujoco.MjModel.from_xml_string(_Writer(seed).model())
