import mujoco
import pytest

from es_mpi.physics import sensors, support


def model(option="", geom="", joint="", world="", rest=""):
    return mujoco.MjModel.from_xml_string(
        f"""<mujoco>{option}<worldbody><geom type="plane" size="1 1 1"/><camera name="eye"/>{world}
        <body name="a"><joint name="j" {joint}/><geom name="g" size="0.1" {geom}/><site name="s"/></body>
        </worldbody>{rest}</mujoco>"""
    )


def tendon(attributes):
    return f'<tendon><fixed name="t" {attributes}><joint joint="j" coef="1"/></fixed></tendon>'


def actuator(tag):
    return f'<actuator><{tag} name="m"/></actuator>'


@pytest.mark.parametrize(
    ("parts", "reason"),
    [
        ({"geom": 'adhesion="200"'}, "the geom g has adhesion"),
        ({"geom": 'fluidshape="ellipsoid"'}, "the geom g has the ellipsoid model of a fluid"),
        ({"joint": 'stiffness="1 2"'}, "the joint j has a polynomial spring or damper"),
        ({"option": '<option integrator="implicit"/>'}, "the model has the integrator implicit"),
        (
            {"option": '<option noslip_iterations="2"/>'},
            "the model has the NoSlip solver (noslip_iterations)",
        ),
        ({"option": '<option fricmix="min"/>'}, "the model has a value for opt.fricmix"),
        ({"option": '<option><flag override="enable"/></option>'}, "the model has the flag override"),
        ({"rest": tendon('armature="1"')}, "the tendon t has an armature"),
        ({"rest": actuator('adhesion body="a" ctrlrange="0 1"')}, "the actuator m has the transmission body"),
        ({"rest": actuator('general joint="j" gaintype="user"')}, "the actuator m has the gaintype user"),
        (
            {
                "option": '<option integrator="RK4"/>',
                "rest": actuator('motor joint="j" delay=".01" nsample="5"'),
            },
            "the actuator m has a delay, under the integrator RK4",
        ),
        (
            {"world": '<body><freejoint/><geom size="1"/></body>' * 22},
            "the model has 133 degrees of freedom, not 1 to 128",
        ),
    ],
)
def test_a_feature_that_the_physics_lacks_is_named(parts, reason):
    assert support.obstacles(model(**parts)) == [reason]


def test_every_reason_is_given():
    assert (
        len(support.obstacles(model('<option integrator="implicit"/>', 'adhesion="2"', 'stiffness="1 2"')))
        == 3
    )


def test_the_limit_on_pairs_is_enforced():
    heap = f'<body><freejoint/>{"""<geom size="1"/>""" * 320}</body>'
    assert "103,681 pairs of geoms" in support.obstacles(model(world=heap * 2))[0]


@pytest.mark.parametrize(
    ("sensor", "reason"),
    [
        ("clock", "is not computed in lanes"),
        ('rangefinder camera="eye"', "is on a camera"),
        ('jointpos joint="j" delay=".01" nsample="5"', "has a delay"),
        ('contact data="force"', "in no fixed order"),
    ],
)
def test_a_sensor_that_the_physics_lacks_is_named(sensor, reason):
    found = model(geom='type="capsule" fromto="0 0 0 1 0 0"', rest=f'<sensor><{sensor} name="x"/></sensor>')
    assert support.obstacles(found) == []
    assert "sensor x " in sensors.obstacle(found, 0) and reason in sensors.obstacle(found, 0)


def test_looks_do_not_matter():
    assert support.obstacles(model(geom='rgba="1 0 0 1" group="3"')) == []


def test_a_field_that_is_on_no_list_must_have_its_default(monkeypatch):
    monkeypatch.setattr(support, "READ", [name for name in support.READ if name != "jnt_margin"])
    assert support.obstacles(model()) == []
    assert support.obstacles(model(joint='margin="1"')) == ["the joint j has a value for jnt_margin"]


def test_the_digest_follows_the_physics_and_not_the_looks():
    plain, red, heavy = (
        support.model_digest(model(geom=geom)) for geom in ("", 'rgba="1 0 0 1"', 'mass="9"')
    )
    assert plain == red != heavy
