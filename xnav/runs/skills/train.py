"""`xnav train skills`."""

import functools
from collections.abc import Mapping
from typing import Any

import jax

from xnav import settings as configs
from xnav.runs.html import Report
from xnav.runs.loop import History, Job, Outcome
from xnav.runs.placement import call
from xnav.runs.recipe import Jobs, Memo, Request, add_curves, inherit, means
from xnav.runs.skills.evaluate import assess_and_write
from xnav.runs.skills.references import gather
from xnav.skills import clips as references
from xnav.skills import policy as policies
from xnav.skills.config import BASELINE, PRESETS, Config
from xnav.skills.decoder import Decoding
from xnav.skills.discovery import Grounds
from xnav.skills.encoder import Grounding
from xnav.skills.goals import Basis, Styles
from xnav.types import InputError, Metrics, Tree

_LATER = {  # For each stage, the settings that it ignores.
  "grounding": ("episodes", "latents", "goals.", "skills.", "discovery.", "decoding."),
  "decoding": ("episodes", "latents", "goals.", "skills.", "discovery."),
  "skills": ("episodes", "latents", "goals."),
  "goals": ("episodes", "latents"),
}


class Recipe:
  headline: tuple[str, ...] = ("cartesian_error_cm", "completion")

  def __init__(self, request: Request, memo: Memo) -> None:
    self.request, config = request, configs.choose(PRESETS, request.preset)
    self._initial = initial = policies.load(request.policy) if request.policy else None
    if initial is not None:
      kept = configs.named(initial.config, policies.SHAPE)
      config = inherit(config, kept | {"grounding.steps": 0, "decoding.steps": 0}, request.settings)
    if configs.override(config, request.settings).method != "rgsd":
      config = configs.override(config, BASELINE)
    config = configs.override(config, request.settings)
    if not (config.decoding.steps or (initial and "decoder" in initial.weights)):
      # A bare latent has no mirror image.
      config = configs.override(config, {"skills.mirror": False})
    self.config: Config = config
    self.config.check()
    self._memo, self._weights = memo, dict(initial.weights) if initial else {}

  @functools.cached_property
  def _clips(self) -> list[references.Clip]:
    source = policies.stages(self.config)[0].humanoid, self.config.motions
    clips = self._memo.recall("clips", source, lambda: gather(*source))
    if self._initial and [x[:2] for x in self._initial.catalogue] != [
      x[:2] for x in policies.catalogue(clips)
    ]:
      raise InputError(
        f"{self.request.policy} learned from other clips; give --motions with the same "
        f"{len(self._initial.catalogue)}, or train without --policy"
      )
    return clips

  @functools.cached_property
  def identity(self) -> dict[str, Any]:
    return {
      **configs.flatten(self.config),
      "task": self.request.task,
      "physics": policies.stages(self.config)[1].engine,
      "policy": self._initial and self._initial.sha256,
      "motions": references.digest(self._clips) if self.config.motions else "",
    }

  def check_shares(self, devices: int) -> None:
    configs.divide(self.config, devices).check()

  def digest(self, history: History) -> Metrics:
    logged = means(history, ("falls_per_second", "pair_cosine", "off_course"))
    if share := logged.pop("imitating", 0):
      own = {"error_cm": logged.pop("errors_cm") / share, "cosine": logged.pop("cosines") / share}
      return {"error_cm": own["error_cm"]} | logged | own
    return logged

  def jobs(self) -> Jobs:
    config, weights = self.config, self._weights
    encoder, discovery, steering = policies.stages(config)
    library = jax.device_put(references.Library.of(encoder.humanoid, self._clips))
    keys = iter(jax.random.split(jax.random.key(config.seed), 8))

    def job(name: str, stage: Any, data: Tree, part: str, maker: Any, *given: Tree) -> Job:
      init_key, key = next(keys), next(keys)
      first = weights.get(part) or call(maker, "fresh_weights", init_key, *given)
      return Job(name, stage, lambda: data, key, first, _LATER[name])

    grounding = Grounding(config.grounding, encoder)
    weights["encoder"] = (
      yield job("grounding", grounding, library, "encoder", encoder, library)
    ).weights
    weights["directions"] = directions = call(encoder, "embed", weights["encoder"], library)[0]
    if config.decoding.steps:
      decoding = Decoding(config.decoding)
      outcome = yield job("decoding", decoding, library, "decoder", decoding, library, directions)
      weights["decoder"] = outcome.weights
    grounds = Grounds(library, weights["encoder"], directions, weights.get("decoder"))
    weights["skills"] = (
      yield job("skills", discovery, grounds, "skills", discovery, grounds)
    ).weights
    if config.goals.steps and (styles := Styles.among(self._clips)):
      basis = Basis(grounds, weights["skills"], styles)
      outcome = yield job("goals", steering, basis, "goals", steering, basis)
      weights |= {"goals": outcome.weights} if outcome.steps else {}

  def conclude(self, outcomes: Mapping[str, Outcome]) -> Metrics:
    out, command, config = self.request.out, self.request.command, self.config
    listed, credits = (
      policies.catalogue(self._clips),
      self._initial.credits if self._initial else "",
    )
    policy = policies.Policy(config, self._weights, listed, not config.motions, command, credits)
    policies.save(out / "policy", policy)
    report = Report(command)
    add_curves(report, self.digest, outcomes, "steps")
    finished = all(outcome.finished for outcome in outcomes.values())
    return assess_and_write(out, policy, self._clips, config, report, {"finished": finished})
