import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

from xnav import InputError
from xnav.formats.legged_robots import ROBOTS, open_robot
from xnav.legged import body as bodies
from xnav.legged.rig import Rig
from xnav.locomotion.walk import Walk, WalkConfig
from xnav.robots.legged import bam
from xnav.robots.legged.g1 import HELD_POSE

HOPPER = """<mujoco model="hopper"><worldbody><geom name="ground" type="plane" size="0 0 1"/>
<body pos="0 0 1"><freejoint/><geom size="0.1"/>
<body name="l" pos="0 0.1 0"><joint name="l" axis="0 1 0" range="-40 40"/>
<geom size="0.03" pos="0 0 -0.3"/></body>
<body name="r" pos="0 -0.1 0"><joint name="r" axis="0 1 0"/>
<geom name="toe" size="0.03" pos="0 0 -0.3"/></body>
</body></worldbody>
<actuator><motor joint="l" gear="2" ctrlrange="-3 3"/><position joint="r" kp="9"/></actuator>
<keyframe><key name="rest" qpos="0 0 1 1 0 0 0 0.1 0.1"/></keyframe></mujoco>"""


def makers_model(path):
  spec = mujoco.MjSpec.from_file(str(path))
  for element in [*(g for g in spec.geoms if g.type == mujoco.mjtGeom.mjGEOM_MESH), *spec.meshes]:
    spec.delete(element)
  return spec


@pytest.mark.parametrize(
  ("name", "file", "held"), [("go2", "go2.xml", {}), ("g1", "g1_29dof.xml", HELD_POSE)]
)
def test_mass_kinematics_and_inertia_are_the_makers(data, name, file, held):
  robot, rng = ROBOTS[name], np.random.default_rng(0)
  ours, theirs = robot.spec().compile(), makers_model(data / "robots" / file).compile()
  assert ours.body_mass.sum() == pytest.approx(theirs.body_mass.sum(), abs=1e-3)
  limits = np.array([theirs.joint(joint).range for joint in robot.joints])
  np.testing.assert_allclose(ours.jnt_range[1:], limits, atol=1e-4)

  def measure(model, angles):
    state = mujoco.MjData(model)
    state.qpos[:3] = 0
    for joint, angle in angles.items():
      state.joint(joint).qpos = angle
    mujoco.mj_forward(model, state)
    dofs = [*range(6), *(model.joint(joint).dofadr[0] for joint in robot.joints)]
    columns = np.zeros((len(dofs), model.nv))
    for column, dof in zip(columns, dofs, strict=True):
      mujoco.mj_mulM(model, state, column, np.eye(model.nv)[dof])
    return [state.joint(joint).xanchor.copy() for joint in robot.joints], columns[:, dofs]

  for _ in range(5):
    angles = dict(zip(robot.joints, rng.uniform(*limits.T), strict=True))
    (anchors, inertia), expected = measure(ours, angles), measure(theirs, angles | held)
    np.testing.assert_allclose(anchors, expected[0], atol=1e-4)
    np.testing.assert_allclose(inertia, expected[1], rtol=2e-3, atol=5e-4)


def test_microduck_has_its_published_check_values():
  rig = Rig(ROBOTS["microduck"], False, True)
  state = mujoco.MjData(rig.model)
  state.qpos = rig.home_qpos
  mujoco.mj_forward(rig.model, state)
  assert rig.model.nv == 34 and rig.model.body_mass.sum() == pytest.approx(0.7372, abs=2e-4)
  assert rig.height == pytest.approx(0.1171, abs=2e-4) and state.ncon <= 8
  np.testing.assert_allclose(state.subtree_com[1] - state.qpos[:3], [0.0006, 0, 0.0217], atol=1e-4)
  np.testing.assert_array_equal(
    rig.mirrors[0] @ np.arange(1, 15), [-10, -11, -12, -13, -14, 6, 7, -8, -9, -1, -2, -3, -4, -5]
  )


def test_the_servo_stalls_and_runs_free_at_the_motors_figures():
  def torque(error, speed, volts=7.4, sag=0.0):
    return float(bam.motor_torque(jnp.array([error]), speed, volts, sag, jnp.ones(14))[0])

  assert torque(9.0, 0.0) == pytest.approx(0.96, abs=0.01) and torque(0.1, 0.0) == pytest.approx(
    0.055, abs=1e-3
  )
  assert torque(9.0, 7.4 / 0.36601) == pytest.approx(0, abs=1e-6)
  assert torque(9.0, 0.0, sag=0.2) == torque(9.0, 0.0, volts=6.0)
  assert bam.friction(0.0, 0.0, 0.0) == pytest.approx(0.004771 + 0.004676)
  assert bam.friction(0.5, -0.5, 9.0) == pytest.approx(0.004771 + 0.26679 * 0.5, rel=1e-3)


@pytest.mark.parametrize("delay", [3, 6])
def test_microducks_targets_arrive_late_and_its_neck_bears_the_heads_weight(delay):
  rig = Rig(ROBOTS["microduck"], False, True)
  make_up = bodies.MakeUp.draw(rig, jax.random.key(0), 0.0, 0.0).replace(delay=delay)
  step, home = (
    jax.jit(lambda body, target: bodies.step(rig, "mujoco", body, target)),
    np.float32(rig.robot.home),
  )
  body = bodies.spawn(rig, make_up, jnp.zeros(14))
  for _ in range(12):
    body = step(body, home)
  state = mujoco.MjData(rig.model)
  state.qpos = body.physics.qpos
  mujoco.mj_forward(rig.model, state)
  assert body.load[6] == pytest.approx(-state.joint("head_pitch").qfrc_bias[0], abs=0.015)
  moved = step(body, home + np.eye(14, dtype=np.float32)[7])
  assert (moved.torque[7] > 0.3) == (delay == 3) and step(moved, moved.targets[0]).torque[7] > 0.3


@pytest.mark.parametrize("name", ROBOTS)
def test_mirrored_actions_give_mirrored_observations(name):
  walk = Walk(WalkConfig(), Rig(ROBOTS[name], False, False), "mujoco")
  mirrors, key = walk.mirrors, jax.random.key(0)
  walker = walk.begin(key, 0.0, 0.0, 0.0)
  walker = walker.replace(body=bodies.spawn(walk.rig, walker.body.make_up, 0 * walker.action))

  @jax.jit
  @jax.vmap
  def after(action, twist, phase):
    start = walker.replace(twist=twist, phase=phase, clock_left=jnp.float32(9))
    return walk.observe(key, jax.lax.fori_loop(0, 4, lambda _, w: walk.advance(w, action), start))[
      "critic"
    ]

  action = np.random.default_rng(0).uniform(-0.3, 0.3, walk.action_size)
  twists = np.array([[0.2, 0.1, 0.3], [0.2, -0.1, -0.3]])
  seen, image = after(np.array([action, action @ mirrors["action"]]), twists, np.array([0.1, 0.6]))
  # Microduck's head is a little lopsided, which shows in the speeds of its light joints.
  slack = np.full(len(image), 0.02)
  slack[walk.place("speed")] = 0.3
  assert (abs(seen @ mirrors["critic"] - image) < slack + 0.02 * abs(image)).all()
  assert abs(seen - image).max() > 0.3


@pytest.mark.slow
def test_feet_rest_on_the_blocks_under_them_on_both_engines():
  rig = Rig(ROBOTS["go2"], True, False)
  body = bodies.spawn(rig, bodies.MakeUp.draw(rig, jax.random.key(3), 0.0, 0.05), jnp.zeros(12))
  ends = []
  for engine in ("mujoco", "mjx"):
    end = jax.lax.fori_loop(
      0, 50, lambda _, b, e=engine: bodies.step(rig, e, b, b.targets[0]), body
    )
    assert abs(bodies.heights(rig, end)[1]).max() < 0.004 and np.ptp(end.feet[:, 2]) > 0.01
    ends.append(end.physics.qpos)
  np.testing.assert_allclose(*ends, atol=5e-3)


def own_robot(folder, mjcf=HOPPER, feet="[l, toe]", home="rest"):
  (folder / "robot.xml").write_text(mjcf)
  (folder / "robot.yaml").write_text(f"mjcf: robot.xml\nfeet: {feet}\nhome: {home}\n")
  return open_robot(str(folder / "robot.yaml"))


def test_a_users_robot_keeps_its_own_figures(tmp_path):
  robot = own_robot(tmp_path)
  assert (robot.name, robot.joints, robot.home) == ("hopper", ("l", "r"), (0.1, 0.1))
  assert (robot.effort[0], robot.stiffness[1], robot.gait.offsets) == (6, 9, (0, 0.5))
  assert Rig(robot, True, True).height == pytest.approx(0.3 * np.cos(0.1) + 0.03)
  assert own_robot(tmp_path, home="[0.2, -0.3]").home == (0.2, -0.3)


@pytest.mark.parametrize(
  ("change", "message"),
  [
    ({"mjcf": HOPPER[: HOPPER.index("<actuator>")] + "</mujoco>"}, "has no actuators"),
    ({"mjcf": HOPPER[:200]}, "cannot load"),
    ({"feet": "[l, paw]"}, "the foot 'paw'"),
    ({"feet": "[l, ground]"}, "the foot 'ground'"),
    ({"feet": "[]"}, "two or more feet"),
    ({"home": "sit"}, "no keyframe 'sit'"),
    ({"home": "[0]"}, "must have 2 numbers"),
    ({"home": "[1, 0]"}, "'l' outside its range"),
  ],
)
def test_a_bad_robot_names_the_cause(tmp_path, change, message):
  with pytest.raises(InputError, match=message):
    own_robot(tmp_path, **change)
