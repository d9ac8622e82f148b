"""X-NavDP's computation in stock PyTorch layers, with nothing cached, under the release's names."""

import numpy as np
import torch
from torch import Tensor, nn

from xnav.navigation import diffusion

WIDTH = 384
_MEAN, _DEVIATION = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


def _holding(**parts: nn.Module | nn.Parameter) -> nn.Module:
  holder = nn.Module()
  for name, part in parts.items():
    setattr(holder, name, part)
  return holder


def _table(rows: int) -> nn.Module:
  return _holding(position_embedding=nn.Embedding(rows, WIDTH))


def _decoder(layers: int, hidden: int, activation: str, pre_norm: bool) -> nn.Module:
  layer = nn.TransformerDecoderLayer(
    WIDTH, 8, hidden, 0.0, activation, batch_first=True, norm_first=pre_norm
  )
  return nn.TransformerDecoder(layer, layers)


def _mlp(inputs: int) -> nn.Module:
  return nn.Sequential(nn.Linear(inputs, WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH))


class Tower(nn.Module):
  def __init__(self, channels: int) -> None:
    super().__init__()
    self.cls_token = nn.Parameter(torch.zeros(1, 1, WIDTH))
    self.pos_embed = nn.Parameter(torch.randn(1, 1370, WIDTH))
    self.patch_embed = _holding(proj=nn.Conv2d(channels, WIDTH, 14, 14))
    self.norm = nn.LayerNorm(WIDTH, 1e-6)
    self.blocks = nn.ModuleList(
      _holding(
        attn=_holding(qkv=nn.Linear(WIDTH, 3 * WIDTH), proj=nn.Linear(WIDTH, WIDTH)),
        mlp=_holding(fc1=nn.Linear(WIDTH, 1536), fc2=nn.Linear(1536, WIDTH)),
        **{f"norm{i}": nn.LayerNorm(WIDTH, 1e-6) for i in (1, 2)},
        **{f"ls{i}": _holding(gamma=nn.Parameter(torch.ones(WIDTH))) for i in (1, 2)},
      )
      for _ in range(12)
    )

  def forward(self, images: Tensor) -> Tensor:
    grid = self.pos_embed[:, 1:].reshape(1, 37, 37, WIDTH).permute(0, 3, 1, 2)
    grid = nn.functional.interpolate(grid, scale_factor=16.1 / 37, mode="bicubic")
    x = (self.patch_embed.proj(images.permute(0, 3, 1, 2)) + grid).flatten(2).transpose(1, 2)
    x = torch.cat([(self.cls_token + self.pos_embed[:, :1]).expand(len(x), 1, -1), x], 1)
    for block in self.blocks:
      qkv = block.attn.qkv(block.norm1(x)).unflatten(2, (3, 6, -1)).permute(2, 0, 3, 1, 4)
      mixed = nn.functional.scaled_dot_product_attention(*qkv).transpose(1, 2).flatten(2)
      x = x + block.ls1.gamma * block.attn.proj(mixed)
      x = x + block.ls2.gamma * block.mlp.fc2(nn.functional.gelu(block.mlp.fc1(block.norm2(x))))
    return self.norm(x)[:, 1:]


class Release(nn.Module):
  def __init__(self) -> None:
    super().__init__()
    self.rgbd_encoder = _holding(
      rgb_model=Tower(3),
      depth_model=Tower(3),
      former_query=_table(128),
      former_pe=_table(2304),
      former_net=_decoder(2, 2048, "relu", pre_norm=False),
      project_layer=nn.Linear(WIDTH, WIDTH),
    )
    for kind, channels in (("image", 6), ("pixel", 4)):
      parts = {f"{kind}goal_encoder": Tower(channels), "project_layer": nn.Linear(WIDTH, WIDTH)}
      setattr(self, f"{kind}_encoder", _holding(**parts))
    self.point_encoder = nn.Linear(3, WIDTH)
    self.cond_pos_embed, self.out_pos_embed = _table(132), _table(24)
    for suffix in ("", "_ft", "_q"):
      setattr(self, f"input_embed{suffix}", nn.Linear(3, WIDTH))
      setattr(self, f"decoder{suffix}", _decoder(16, 1536, "gelu", pre_norm=True))
      setattr(self, f"layernorm{suffix}", nn.LayerNorm(WIDTH))
    self.action_head, self.action_head_ft = nn.Linear(WIDTH, 3), nn.Linear(WIDTH, 3)
    self.critic_head, self.q1_heads, self.q2_heads = (nn.Linear(WIDTH, 1) for _ in range(3))
    self.q_pool_mlp, self.embody_tgt_delta = _mlp(24 * WIDTH), _mlp(WIDTH)
    self.embodiment_embedding = nn.Embedding(3, WIDTH)
    self.embody_out_film = nn.Linear(WIDTH, 2 * WIDTH)

  @torch.no_grad()
  def encode(self, rgb: Tensor, depth: Tensor, goal: Tensor) -> Tensor:
    """`[B, 132, width]`: the goal four times, then the scene, of `[B, 8, 224, 224, 3]` colour."""
    parts = self.rgbd_encoder
    colour = parts.rgb_model(((rgb - _MEAN) / _DEVIATION).flatten(0, 1)).reshape(
      len(rgb), -1, WIDTH
    )
    tokens = torch.cat([colour, parts.depth_model(depth.expand(-1, -1, -1, 3))], 1)
    queries = parts.former_query.position_embedding.weight.expand(len(rgb), -1, -1)
    scene = parts.former_net(queries, tokens + parts.former_pe.position_embedding.weight)
    goals = self.point_encoder(goal)[:, None].expand(-1, 4, -1)
    return torch.cat([goals, parts.project_layer(scene)], 1)

  def features(self, suffix: str, memory: Tensor, x: Tensor, hidden: int, robot: int) -> Tensor:
    """With `hidden` memory tokens it is a critic, which has no causal mask."""
    memory = memory + self.cond_pos_embed.position_embedding.weight
    memory = memory.repeat_interleave(len(x) // len(memory), 0)
    x = getattr(self, f"input_embed{suffix}")(x) + self.out_pos_embed.position_embedding.weight
    code = self.embodiment_embedding.weight[robot]
    if suffix:
      memory = torch.cat([memory, code.expand(len(x), 1, -1)], 1)
      x = x + self.embody_tgt_delta(code)
    unseen = (torch.arange(memory.shape[1]) < hidden).expand(24, -1)
    masks = {"memory_mask": unseen} if hidden else {"tgt_mask": torch.ones(24, 24).triu(1) > 0}
    x = getattr(self, f"layernorm{suffix}")(getattr(self, f"decoder{suffix}")(x, memory, **masks))
    scale, shift = self.embody_out_film(code).chunk(2)
    return (1 + scale) * x + shift if suffix else x

  def noise(self, suffix: str, memory: Tensor, x: Tensor, step: int, robot: int = 0) -> Tensor:
    phases = step * 10_000 ** (-torch.arange(192) / 191)
    time = torch.cat([phases.sin(), phases.cos()]).expand(len(memory), 1, -1)
    features = self.features(suffix, torch.cat([time, memory[:, 1:]], 1), x, 0, robot)
    return getattr(self, f"action_head{suffix}")(features)

  def values(self, memory: Tensor, actions: Tensor, robot: int = 0) -> Tensor:
    pooled = self.q_pool_mlp(self.features("_q", memory, actions, 1, robot).flatten(1))
    return torch.cat([self.q1_heads(pooled), self.q2_heads(pooled)], 1)

  @torch.no_grad()
  def sample(self, memory: Tensor, count: int, tuned_steps: int) -> Tensor:
    x, before = torch.randn(len(memory) * count, 24, 3), np.append(1.0, diffusion.ALPHA_BAR)
    for step in reversed(range(diffusion.STEPS)):
      kept, beta = diffusion.ALPHA_BAR[step], diffusion.BETA[step]
      noise = self.noise("_ft" if step < tuned_steps else "", memory, x, step)
      clean = ((x - (1 - kept) ** 0.5 * noise) / kept**0.5).clip(-1, 1)
      x = before[step] ** 0.5 * beta * clean + (1 - beta) ** 0.5 * (1 - before[step]) * x
      x = x / (1 - kept) + (beta * (1 - before[step]) / (1 - kept)) ** 0.5 * torch.randn_like(x)
    return x

  @torch.no_grad()
  def plan(self, *inputs: Tensor) -> Tensor:
    """NavDP's: 16 candidates, scored by the pre-trained critic."""
    memory = self.encode(*inputs)
    return self.critic_head(self.features("", memory, self.sample(memory, 16, 0), 4, 0).mean(1))

  def update(
    self, critic: torch.optim.Optimizer, actor: torch.optim.Optimizer, *inputs: Tensor
  ) -> None:
    """A critic step and an actor step. The release's spline fits are left out, in its favour."""
    following = self.sample(self.encode(*inputs), 1, 6)
    with torch.no_grad():
      target = self.values(self.encode(*inputs), following).min(1, keepdim=True).values
    (self.values(self.encode(*inputs), following.flip(1)) - target).square().mean().backward()
    self._step(critic)
    memory = self.encode(*inputs)
    candidates = self.sample(memory, 64, 6) + self.sample(
      memory * (torch.arange(132) > 3)[:, None], 64, 0
    )
    with torch.no_grad():
      values = self.values(self.encode(*inputs), candidates).min(1).values.reshape(-1, 64)
    kept = candidates[(values.topk(5).indices + 64 * torch.arange(len(values))[:, None]).ravel()]
    noise = torch.randn_like(kept)
    for step, share in enumerate(diffusion.ALPHA_BAR[:6]):
      noisy = share**0.5 * kept + (1 - share) ** 0.5 * noise
      (self.noise("_ft", self.encode(*inputs), noisy, step) - noise).square().mean().backward()
    self._step(actor)

  def _step(self, optimiser: torch.optim.Optimizer) -> None:
    nn.utils.clip_grad_norm_(optimiser.param_groups[0]["params"], 5.0)
    optimiser.step()
    self.zero_grad()

  def optimisers(self) -> list[torch.optim.Optimizer]:
    """The critic's and the actor's."""
    return [
      torch.optim.Adam(
        [x for name, x in self.named_parameters() if any(map(name.count, parts))], 2e-5
      )
      for parts in (("_q.", "q_pool", "_heads", "embod"), ("_ft.", "embod"))
    ]
