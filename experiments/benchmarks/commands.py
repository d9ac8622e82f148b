"""Each command, at a small size and at ten times a usual one."""

from typing import NamedTuple

_SEED = "--seed 8191"  # No setting was chosen on it.
_ROLLOUTS = 10 * 24  # Steps of a robot in ten iterations of PPO.


class Case(NamedTuple):
  words: str  # With `{n}` for the size, or `{each}` for the numbers below it.
  small: int = 0
  large: int = 0
  sized: str = ""  # What the size counts.
  each: float = 1  # Units of work for each of those.
  work: str = ""

  @property
  def unit(self) -> str:
    return self.work or self.sized

  @property
  def sizes(self) -> list[int]:
    return [self.small, self.small] + [self.large] * bool(self.large)

  def line(self, size: int, out: str) -> str:
    return f"xnav {self.words}".format(n=size, out=out, each=",".join(map(str, range(size))))


def cases(motions: str, has_torch: bool) -> dict[str, Case]:
  def train(task: str, flags: str, *sizes: object) -> dict[str, Case]:
    words = f"train {task} --preset quick --episodes 1 {flags} {_SEED} --out {{out}}"
    return {f"train {task}": Case(words, *sizes)}

  def evaluate(task: str, flags: str, *sizes: object) -> dict[str, Case]:
    return {f"evaluate {task}": Case(f"evaluate {task} {flags} {_SEED} --out {{out}}", *sizes)}

  def ppo(name: str) -> str:
    return f"--{name}.steps 10 --{name}.robots {{n}}"

  robots, episodes = (32, 2560, "robots", _ROLLOUTS, "steps"), "--episodes {n}"
  brief = "--layouts 4 --goals 32 --pretraining.steps 10 " + ppo("posttraining")
  grounded = "--grounding.steps 1 --decoding.steps 1 --goals.steps 0"
  every = {
    "--help": Case("--help"),
    "navigate": Case(f"navigate --scene hall{{n}}.yaml {_SEED} --out {{out}}", 100, 10_000, "m²"),
    "plan": Case(
      "plan --depth depth{n}.npy --robot dingo --out {out}", 14_400, 2_322_576, "pixels"
    ),
    **evaluate("navigation", f"--scene home {episodes}", 4, 2400, "episodes"),
    **evaluate("walk", episodes, 2, 2000, "episodes"),
    **evaluate("velstand", episodes, 2, 2000, "episodes"),
    **evaluate("parkour", episodes, 1, 320, "episodes"),
    **evaluate("traversability", "--layouts 1 --trails 0 --views {n}", 2, 240, "views"),
    **evaluate("skills", episodes, 1, 80, "episodes"),
    **train("navigation", brief, 32, 2560, "robots", 10, "transitions"),
    **train("walk", ppo("ppo"), *robots),
    **train("velstand", f"--policy walk-microduck --getup.steps 5 {ppo('velstand')}", *robots),
    **train("parkour", f"--student.steps 1 {ppo('teacher')}", *robots),
    **train("skills", f"{grounded} {ppo('skills')}", *robots),
    "grid walk": Case(
      "grid walk --ppo.steps 10 --episodes 1 --vary seed={each} --out {out}", 1, 30, "cells"
    ),
    **{
      f"export {task}": Case(f"export {task} --out {{out}}")
      for task in ("navigation", "walk", "velstand", "parkour", "skills")
    },
    "record": Case(f"record {{out}}.mcap --seconds {{n}} {_SEED}", 5, 120, "seconds"),
    "traverse": Case("traverse drive{n}.mcap --out {out}", 5, 600, "seconds"),
  }
  if has_torch:
    every["convert"] = Case("convert navdp0.ckpt --out {out}")
  if motions:
    every["retarget"] = Case("retarget clips{n} --out {out}", 2, 200, "clips")
  return {f"`xnav {title}`": case for title, case in every.items()}
