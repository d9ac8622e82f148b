"""Agreement among the devices that share one run. On a single device these change nothing."""

import jax

from xnav.types import Tree

AXIS = "replicas"


def count() -> int:
  mesh = jax.sharding.get_abstract_mesh()
  return mesh.shape[AXIS] if AXIS in mesh.manual_axes else 1


def total(tree: Tree) -> Tree:
  return jax.lax.psum(tree, AXIS) if count() > 1 else tree


def mean(tree: Tree) -> Tree:
  return jax.lax.pmean(tree, AXIS) if count() > 1 else tree
