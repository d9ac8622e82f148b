"""`xnav serve`: the routes of the NavDP and X-NavDP servers, under waitress."""

import dataclasses
import functools
import ipaddress
import logging
import threading
import time
import warnings
from collections.abc import Callable
from typing import Any

import flask
import numpy as np
import PIL.Image
import waitress
import werkzeug.exceptions

from xnav.formats.bodies import open_robot
from xnav.navigation import policy as policies
from xnav.progress import progress
from xnav.serving import protocol
from xnav.serving.crew import Crew, Inputs
from xnav.serving.navigator import camera_for
from xnav.settings import setting
from xnav.types import MAX_SEED, InputError

ROUTES = {
  "/pointgoal_step": "point",
  "/nogoal_step": "none",
  "/imagegoal_step": "image",
  "/pixelgoal_step": "pixel",
  "/navdp_step_ip_mixgoal": "mixed",
}
EMBODIMENTS = {"wheeled": "dingo", "humanoid": "g1", "quadruped": "go2"}
_CANDIDATES = {"navdp": 16, "navdp-rl": 8}


@dataclasses.dataclass(frozen=True)
class ServerConfig:
  policy: str = setting("navigation", "A shipped policy's name, a policy folder or a run's folder.")
  robot: str = setting("dingo", "dingo, jackal, go2, g1, or your robot's .yaml file.")
  host: str = setting("127.0.0.1", "The address to listen on. There is no password.")
  port: int = setting(8888, "The port; 0 takes a free one.", high=65_535)
  seed: int = setting(0, "Seed of the policy's samples.", high=MAX_SEED)


class NotResetError(InputError):
  pass


class Service:
  """One batch of robots. Requests are read side by side, and then take turns."""

  def __init__(self, config: ServerConfig) -> None:
    self._robot, loaded = open_robot(config.robot), policies.load(config.policy)
    loaded.require(self._robot.name)
    self._planner, self._weights, self._seed = loaded.planner, loaded.on_device(), config.seed
    self._lock, self._compiled = threading.Lock(), set[tuple[int, str]]()
    self._session: tuple[Crew, np.ndarray, dict[str, str]] | None = None
    self._new_crew(1, "navdp-rl" if "critic" in self._weights else "navdp")  # The likelier client.

  def reset(self, fields: dict[str, Any]) -> dict[str, str]:
    batch = protocol.read_index(fields, "batch_size", 1, protocol.MAX_BATCH)
    intrinsics = protocol.read_numbers(fields, "intrinsic", 3, 3)[[0, 1, 0, 1], [0, 1, 2, 2]]
    if (intrinsics <= 0).any():
      raise InputError("intrinsic must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]")
    # Only NavDP's client sends a threshold.
    algorithm = "navdp" if "stop_threshold" in fields else "navdp-rl"
    least = protocol.read_numbers(fields, "stop_threshold") if algorithm == "navdp" else -np.inf
    with self._lock:
      crew = self._new_crew(batch, algorithm)
      crew.least_value = float(least)
      self._session = crew, intrinsics, {"algo": algorithm}
      return self._session[2]

  def reset_one(self, fields: dict[str, Any]) -> dict[str, str]:
    with self._lock:
      crew, _, reply = self._current()
      crew.reset(protocol.read_index(fields, "env_id", 0, crew.size - 1))
      return reply

  def step(self, task: str, request: flask.Request) -> dict[str, Any]:
    self._planner.require_goal(task)
    crew, intrinsics, _ = self._current()
    inputs = self._read(task, request, crew.size, intrinsics)
    with self._lock:
      if self._current()[0] is not crew:
        raise NotResetError("another client reset the server during this request")
      step = crew.step(inputs)
    return protocol.write_step(step)

  def _current(self) -> tuple[Crew, np.ndarray, dict[str, str]]:
    if self._session is None:
      raise NotResetError("call /navigator_reset first")
    return self._session

  def _new_crew(self, batch: int, algorithm: str) -> Crew:
    given = self._robot, batch, _CANDIDATES[algorithm], self._seed
    crew = Crew(self._planner, self._weights, *given)
    if (batch, algorithm) not in self._compiled:
      crew.warm_up()
      self._compiled.add((batch, algorithm))
    return crew

  def _read(self, task: str, request: flask.Request, batch: int, intrinsics: np.ndarray) -> Inputs:
    form, sees = request.form, self._planner.vision is not None

    def frames(name: str, wanted: bool = True) -> tuple[np.ndarray, tuple[int, int]]:
      file = request.files.get(name)
      return protocol.read_frames(None if file is None else file.stream, name, batch, wanted)

    (depth, size), (rgb, colour_size) = frames("depth"), frames("image", sees)
    if size != colour_size:
      raise InputError(f"a frame of image is {colour_size}, but one of depth is {size}")
    more: dict[str, Any] = {"rgb": rgb} if sees else {}
    if task in ("point", "pixel", "mixed"):
      goals = protocol.read_json(form.get("goal_data"), "goal_data")
      more["goal"] = np.stack([protocol.read_numbers(goals, f"goal_{c}", batch) for c in "xy"], 1)
    if task in ("image", "mixed"):
      more["goal_image"] = frames("goal" if task == "image" else "image_goal")[0]
    if form.get("state_data"):
      more["pose"], tilt = protocol.read_state(form["state_data"], batch)
      more["tilt"] = tilt if self._robot.legged else None
    stamp = protocol.read_numbers({"depth_time": form.get("depth_time", time.time())}, "depth_time")
    camera = camera_for(self._robot, depth.shape[1:], intrinsics)
    return Inputs(depth, protocol.DEPTH_UNIT, float(stamp), camera, task, **more)


def make_app(service: Service, stop: Callable[[], None]) -> flask.Flask:
  app, request = flask.Flask("xnav", static_folder=None), flask.request
  app.config["MAX_CONTENT_LENGTH"] = protocol.MAX_BYTES

  def body() -> dict[str, Any]:
    return protocol.read_json(request.get_data(), "the body")

  def shut_down() -> dict[str, str]:
    peer = ipaddress.ip_address(request.remote_addr or "0.0.0.0")
    proxied = {"Forwarded", "X-Forwarded-For"} & set(request.headers.keys())
    if not (getattr(peer, "ipv4_mapped", None) or peer).is_loopback or proxied:
      flask.abort(403, "only a program on the server's own machine may shut it down")
    stop()
    return {"status": "ok", "message": "The server is shutting down."}

  @app.before_request
  def refuse_pages() -> None:
    # Otherwise any web page open on this machine could post to a robot.
    if "Origin" in request.headers:
      flask.abort(403, "requests from web pages are refused")

  @app.errorhandler(Exception)
  def explain(error: Exception) -> tuple[dict[str, str], int]:
    if isinstance(error, werkzeug.exceptions.HTTPException):
      return {"error": error.description or error.name}, error.code or 400
    if isinstance(error, InputError):
      codes: dict[type, int] = {NotResetError: 409, protocol.TooLargeError: 413}
      return {"error": str(error)}, codes.get(type(error), 400)
    app.logger.exception("a request failed")
    return {"error": "internal error; see the server's log"}, 500

  posts: dict[str, Callable[[], Any]] = {
    "/navigator_reset": lambda: service.reset(body()),
    "/navigator_reset_env": lambda: service.reset_one(body()),
    "/shutdown": shut_down,
    **{route: functools.partial(service.step, task, request) for route, task in ROUTES.items()},
  }
  for route, view in posts.items():
    app.add_url_rule(route, route, view, methods=["POST"])
  app.add_url_rule("/health", "/health", lambda: {"status": "ok"})
  return app


def serve(config: ServerConfig) -> None:
  """Listens once it is warm, and returns after `/shutdown` or an interrupt."""
  warnings.simplefilter("ignore", PIL.Image.DecompressionBombWarning)  # Our own limit is lower.
  logging.getLogger("waitress.queue").setLevel(logging.ERROR)
  stopping = threading.Event()
  with progress("warming up"):
    app = make_app(Service(config), stopping.set)
  try:
    server = waitress.create_server(
      app, host=config.host, port=config.port, clear_untrusted_proxy_headers=False,
      max_request_body_size=4 * protocol.MAX_BYTES,  # Up to this, a refusal can still be JSON.
    )  # fmt: skip
  except (OSError, ValueError) as error:
    raise InputError(f"cannot listen on {config.host}:{config.port}: {error}") from error
  port = getattr(server, "effective_port", config.port)
  print(f"Serving {config.policy} for {config.robot} at http://{config.host}:{port}", flush=True)
  threading.Thread(target=server.run, daemon=True).start()
  stopping.wait()
  server.task_dispatcher.shutdown(timeout=5)  # Lets the last replies go out.
  server.close()
