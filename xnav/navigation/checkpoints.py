"""NavDP's and X-NavDP's released checkpoints, as our policies."""

import numpy as np

from xnav.formats.state_dicts import ORIGINAL, StateDict, take_vit
from xnav.navigation.denoiser import NetworkConfig
from xnav.navigation.paths import WAYPOINTS
from xnav.robots.bodies import KINDS
from xnav.types import Tree

# Templates of layers, tokens and heads that the released networks hold but never run.
_UNUSED = ("decoder_layer.", "decoder_q_layer.", "mask_token", "_aux_head.", "_target_heads.")
_POST_TRAINED = ("decoder_ft.", "decoder_q.", "embodiment_embedding.")


def is_post_trained(state: StateDict) -> bool:
  return any(name.startswith(_POST_TRAINED) for name in state.tensors)


def take_weights(state: StateDict, config: NetworkConfig) -> Tree:
  width = config.width
  safety_head = state.linear("critic_head", width, 1)

  def actor(suffix: str) -> Tree:
    head = state.linear(f"action_head{suffix}", width, 3)
    trunk = _trunk(state, config, suffix)
    return {"denoiser": {"trunk": trunk, "action_head": head, "safety_head": safety_head}}

  weights = {"eyes": _eyes(state, config), "base": actor("")}
  if is_post_trained(state):
    weights["tuned"], weights["critic"] = actor("_ft"), {"twins_0": _q_network(state, config)}
    weights["embodiment"] = {
      "table": state.take("embodiment_embedding.weight", len(KINDS), width),
      "offset_in": state.linear("embody_tgt_delta.0", width, width),
      "offset_out": state.linear("embody_tgt_delta.2", width, width),
      "film": state.linear("embody_out_film", width, 2 * width),
    }
  state.finish(*_UNUSED, "log_alpha")
  return weights


def _layer(state: StateDict, name: str, width: int, hidden: int) -> Tree:
  layer = {
    "feed_in": state.linear(f"{name}.linear1", width, hidden),
    "feed_out": state.linear(f"{name}.linear2", hidden, width),
  }
  for number, ours in enumerate(("self", "cross", "feed"), 1):
    layer[f"{ours}_norm"] = state.norm(f"{name}.norm{number}", width)
  for ours, theirs in (("self", "self_attn"), ("cross", "multihead_attn")):
    thirds = state.thirds(f"{name}.{theirs}.in_proj", width, joint="_")
    layer |= {
      f"{ours}_{role}": x for role, x in zip(("query", "key", "value"), thirds, strict=True)
    }
    layer[f"{ours}_out"] = state.linear(f"{name}.{theirs}.out_proj", width, width)
  return layer


def _table(state: StateDict, name: str, rows: int, width: int) -> np.ndarray:
  return state.take(f"{name}.position_embedding.weight", rows, width)


def _trunk(state: StateDict, config: NetworkConfig, suffix: str) -> Tree:
  width = config.width
  return {
    "embed": state.linear(f"input_embed{suffix}", 3, width),
    "action_position": _table(state, "out_pos_embed", WAYPOINTS, width),
    "memory_position": _table(state, "cond_pos_embed", 4 + config.scene_tokens, width),
    "norm": state.norm(f"layernorm{suffix}", width),
    **{
      f"layers_{i}": _layer(state, f"decoder{suffix}.layers.{i}", width, config.hidden)
      for i in range(config.layers)
    },
  }


def _q_network(state: StateDict, config: NetworkConfig) -> Tree:
  """The pooling MLP's last layer is linear, so it folds into the two heads."""
  width = config.width
  last, heads = (
    state.linear("q_pool_mlp.2", width, width),
    [state.linear(f"q{i}_heads", width, 1) for i in (1, 2)],
  )
  kernel, bias = (np.hstack([head[part] for head in heads]) for part in ("kernel", "bias"))
  return {
    "trunk": _trunk(state, config, "_q"),
    "Dense_0": state.linear("q_pool_mlp.0", WAYPOINTS * width, width),
    "Dense_1": {"kernel": last["kernel"] @ kernel, "bias": last["bias"] @ kernel + bias},
  }


def _eyes(state: StateDict, config: NetworkConfig) -> Tree:
  eyes, tower, width = config.eyes, config.eyes.tower, config.width
  towers = {
    "rgb_tower": ("rgbd_encoder.rgb_model.", 3),
    "depth_tower": ("rgbd_encoder.depth_model.", 3),
    "image_tower": ("image_encoder.imagegoal_encoder.", 6),
    "pixel_tower": ("pixel_encoder.pixelgoal_encoder.", 4),
  }
  outs = {"scene_out": "rgbd_encoder", "image_out": "image_encoder", "pixel_out": "pixel_encoder"}
  fusion = "rgbd_encoder.former_net.layers.{}"
  untrained = {"kernel": np.zeros((width, 2), np.float32), "bias": np.zeros(2, np.float32)}
  return {
    **{k: take_vit(state, prefix, ORIGINAL, tower, n) for k, (prefix, n) in towers.items()},
    **{k: state.linear(f"{name}.project_layer", tower.width, width) for k, name in outs.items()},
    **{
      f"fusion_{i}": _layer(state, fusion.format(i), tower.width, eyes.fusion_hidden)
      for i in range(eyes.fusion_layers)
    },
    "queries": _table(state, "rgbd_encoder.former_query", config.scene_tokens, tower.width),
    "position": _table(
      state, "rgbd_encoder.former_pe", (eyes.frames + 1) * tower.side**2, tower.width
    ),
    "point_out": state.linear("point_encoder", 3, width),
    "image_place": untrained,
    "pixel_place": untrained,
  }
