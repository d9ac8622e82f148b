"""What can be checked of a GPU or a TPU without one. Each trainer's own tests lower its step."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import xnav
from xnav.legged import body as bodies
from xnav.legged.rig import Rig
from xnav.parkour import courses
from xnav.parkour.task import Parkour, TaskConfig
from xnav.robots.legged.microduck import MICRODUCK
from xnav.skills import observation
from xnav.skills.humanoid import Humanoid

KEY = jax.random.key(0)
PATH = np.float32(np.outer(np.arange(1, 25), [0.1, 0.03]))


def tracking(physics):
  return lambda x: jax.grad(lambda x: xnav.track(x * PATH, physics=physics, seconds=0.2).sum())(x)


def servos(x):
  rig = Rig(MICRODUCK, rough=True, whole_body=True)
  body = bodies.spawn(rig, bodies.MakeUp.draw(rig, KEY, x, 0.01), jnp.zeros(14))
  return bodies.step(rig, "mjx", body, x * jnp.ones(14))


def course(x):
  task = Parkour(TaskConfig(), "mjx")
  runner = task.begin(KEY, courses.make(KEY, jnp.int32(courses.RAMP), x, 0.4), 0.4)
  return task.step(KEY, runner, x * jnp.ones(12))


def kinematics(x):
  return observation.frame(Humanoid("full"), x * jnp.ones(147), x)


def products(function):
  exported = jax.export.export(
    jax.jit(lambda x: jax.tree.leaves(function(x))), platforms=["cuda", "tpu"]
  )
  return re.findall(
    r"stablehlo\.(?:dot_general|convolution).*", exported(np.float32(1)).mlir_module()
  )


@pytest.mark.parametrize(
  "function",
  [
    tracking("reduced"),
    kinematics,
    *(pytest.param(x, marks=pytest.mark.slow) for x in (tracking("mjx"), servos, course)),
  ],
)
def test_physics_and_the_tracker_never_multiply_at_reduced_precision(function):
  assert not [line for line in products(function) if "HIGHEST, HIGHEST" not in line]


def test_that_check_sees_a_plain_product():
  lines = products(lambda x: (x * jnp.ones((3, 3))) @ jnp.ones(3))
  assert lines and "HIGHEST" not in "".join(lines)
