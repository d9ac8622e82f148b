"""Writes a JAX function as an ONNX graph of fixed shapes. Loops are unrolled.

It knows the primitives that xnav's policies use, and is tested against JAX on those policies.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Literal

from xnav.types import InputError

_OPSET = 18
_PLAIN = {
  "abs": "Abs", "add": "Add", "add_any": "Add", "and": "And", "asin": "Asin", "cos": "Cos",
  "div": "Div", "eq": "Equal", "erf": "Erf", "exp": "Exp", "floor": "Floor",
  "ge": "GreaterOrEqual", "gt": "Greater", "le": "LessOrEqual", "log": "Log",
  "logistic": "Sigmoid", "lt": "Less", "max": "Max", "min": "Min", "mul": "Mul", "neg": "Neg",
  "not": "Not", "or": "Or", "pow": "Pow", "round": "Round", "sign": "Sign", "sin": "Sin",
  "sqrt": "Sqrt", "sub": "Sub", "tanh": "Tanh",
}  # fmt: skip
_REDUCTIONS = {"sum": "ReduceSum", "max": "ReduceMax", "min": "ReduceMin"}
_UNCHANGED = ("copy", "copy_p", "stop_gradient", "optimization_barrier")


class Value(NamedTuple):
  """A tensor that depends on the inputs. All others are NumPy arrays, worked out on the spot."""

  name: str
  shape: tuple[int, ...]
  dtype: Any


def to_onnx(
  function: Callable[..., Mapping[str, jax.Array]],
  examples: Mapping[str, np.ndarray],
  metadata: Mapping[str, str],
) -> bytes:
  """`function` takes the `examples` by name, and returns its outputs by name."""
  try:
    import onnx
  except ImportError as error:
    raise InputError("export needs onnx: install xnav with its `export` extra") from error
  names, helper, graph = list(examples), onnx.helper, _Graph(onnx)
  traced, shapes = jax.make_jaxpr(
    lambda *given: dict(function(**dict(zip(names, given, strict=True)))), return_shape=True
  )(*examples.values())
  inputs = [Value(name, x.shape, x.dtype) for name, x in examples.items()]
  results = graph.run(traced, inputs)
  outputs = [Value(name, shapes[name].shape, shapes[name].dtype) for name in sorted(shapes)]
  for result, output in zip(results, outputs, strict=True):
    graph.nodes.append(helper.make_node("Identity", [graph.name(result)], [output.name]))
  taken, given = (
    [helper.make_tensor_value_info(x.name, graph.code(x.dtype), x.shape) for x in values]
    for values in (inputs, outputs)
  )
  whole = helper.make_graph(graph.nodes, "xnav", taken, given, graph.constants)
  model = helper.make_model(whole, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=8)
  helper.set_model_props(model, dict(metadata))
  return bytes(model.SerializeToString())


class _Graph:
  def __init__(self, onnx: Any) -> None:
    self._onnx, self._known = onnx, dict[Any, str]()
    self.nodes: list[Any] = []
    self.constants: list[Any] = []

  def code(self, dtype: Any) -> int:
    return int(self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

  def name(self, x: Any) -> str:
    if isinstance(x, Value | str):
      return x if isinstance(x, str) else x.name
    array = np.asarray(x, np.int64) if isinstance(x, list | tuple) else np.asarray(x)
    key = array.dtype, array.shape, array.tobytes()
    if key not in self._known:
      self._known[key] = f"constant{len(self.constants)}"
      self.constants.append(self._onnx.numpy_helper.from_array(array, self._known[key]))
    return self._known[key]

  def node(self, kind: str, *inputs: Any, **attributes: Any) -> str:
    output, names = f"value{len(self.nodes)}", [self.name(x) for x in inputs]
    self.nodes.append(self._onnx.helper.make_node(kind, names, [output], **attributes))
    return output

  def cast(self, x: Any, dtype: Any) -> str:
    return self.node("Cast", x, to=self.code(dtype))

  def call(self, function: Callable[..., Any], *inputs: Any) -> list[Any]:
    """Adds the nodes of a JAX function of some tensors."""
    shapes = (jax.ShapeDtypeStruct(x.shape, x.dtype) for x in inputs)
    return self.run(jax.make_jaxpr(function)(*shapes), inputs)

  def run(self, closed: Any, inputs: Sequence[Any]) -> list[Any]:
    jaxpr = getattr(closed, "jaxpr", closed)
    given = [*map(np.asarray, getattr(closed, "consts", ())), *inputs]
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], given, strict=True))

    def read(variable: Any) -> Any:
      is_literal = isinstance(variable, Literal)
      return np.asarray(variable.val, variable.aval.dtype) if is_literal else values[variable]

    for step in jaxpr.eqns:
      for variable, result in zip(
        step.outvars, self._apply(step, [read(x) for x in step.invars]), strict=True
      ):
        shape, dtype = variable.aval.shape, variable.aval.dtype
        values[variable] = Value(result, shape, dtype) if isinstance(result, str) else result
    return [read(variable) for variable in jaxpr.outvars]

  def _apply(self, step: Any, inputs: list[Any]) -> Sequence[Any]:
    kind, options = step.primitive.name, step.params
    if kind == "scan":
      return self._scan(step, inputs)
    if kind in _UNCHANGED:
      return inputs
    if inner := options.get("jaxpr") or options.get("call_jaxpr"):
      return self.run(inner, inputs)
    if not any(isinstance(x, Value) for x in inputs):
      return [np.asarray(x) for x in jax.tree.leaves(step.primitive.bind(*inputs, **options))]
    if kind == "split" or kind == "unstack":
      axis, first = options["axis"], 0
      parts = []
      for size, out in zip(options.get("sizes", itertools.repeat(1)), step.outvars, strict=False):
        part = self.node("Slice", inputs[0], [first], [first := first + size], [axis])
        parts.append(self.node("Reshape", part, out.aval.shape))
      return parts
    out = step.outvars[0].aval
    if kind in ("gather", "dynamic_slice", "dynamic_update_slice") or kind.startswith("scatter"):
      return [self._indexed(step, inputs)]
    return [self._arithmetic(kind, out, *inputs, **options) or self._layout(step, out, *inputs)]

  def _arithmetic(self, kind: str, out: Any, *inputs: Any, **options: Any) -> Any:
    node, x, one = self.node, inputs[0], np.ones((), out.dtype)
    if kind in ("and", "or") and out.dtype != bool:
      return node(f"Bitwise{kind.title()}", *inputs)
    if kind in _PLAIN:
      return node(_PLAIN[kind], *inputs)
    if (reduction := kind.removeprefix("reduce_")) in _REDUCTIONS:
      return node(_REDUCTIONS[reduction], x, options["axes"], keepdims=0, noop_with_empty_axes=1)
    rules: dict[str, Callable[[], Any]] = {
      "reduce_or": lambda: self.call(lambda x: x.astype("i4").max(options["axes"]) > 0, x)[0],
      "argmax": lambda: self.cast(
        node("ArgMax", x, axis=options["axes"][0], keepdims=0), out.dtype
      ),
      "ne": lambda: node("Not", node("Equal", *inputs)),
      "rem": lambda: node("Mod", *inputs, fmod=1),
      "rsqrt": lambda: node("Reciprocal", node("Sqrt", x)),
      "square": lambda: node("Mul", x, x),
      "integer_pow": lambda: node("Pow", x, options["y"] * one),
      "shift_left": lambda: node("Mul", x, one << inputs[1]),
      "clamp": lambda: node("Min", node("Max", inputs[1], x), inputs[2]),
      "convert_element_type": lambda: self.cast(x, out.dtype),
      "select_n": lambda: self._select(out.dtype, *inputs),
      "atan2": lambda: self.call(_arctan2, *inputs)[0],
      "expm1": lambda: node("Sub", node("Exp", x), one),
      "reduce_window_max": lambda: self.call(_max_pool(options["window_dimensions"]), x)[0],
      "atan": lambda: node("Atan", x),
      "dot_general": lambda: self._product(out, *inputs, *options["dimension_numbers"]),
    }
    return rules[kind]() if kind in rules else None

  def _layout(self, step: Any, out: Any, x: Any, *others: Any) -> str:
    kind, options, node = step.primitive.name, step.params, self.node
    if kind in ("reshape", "squeeze", "expand_dims"):
      return node("Reshape", x, out.shape)
    if kind == "transpose":
      return node("Transpose", x, perm=options["permutation"])
    if kind == "concatenate":
      return node("Concat", x, *others, axis=options["dimension"])
    if kind == "stack":
      axis = options["axis"]
      return node("Concat", *(node("Unsqueeze", y, [axis]) for y in (x, *others)), axis=axis)
    if kind == "broadcast_in_dim":
      sizes = dict(zip(options["broadcast_dimensions"], x.shape, strict=True))
      return node(
        "Expand", node("Reshape", x, [sizes.get(i, 1) for i in range(out.ndim)]), out.shape
      )
    if kind in ("slice", "rev", "pad", "tile"):
      # These only move entries about, so doing the same to the entries' numbers says where.
      size, flat = int(np.prod(x.shape)), [node("Reshape", y, [-1]) for y in (x, *others)]
      numbers = np.arange(size, dtype=np.int32).reshape(x.shape)
      places = step.primitive.bind(numbers, *(np.int32(size) for _ in others), **options)
      return node("Gather", node("Concat", *flat, axis=0), np.asarray(places))
    raise NotImplementedError(f"no ONNX rule for {kind}")

  def _select(self, dtype: Any, which: Any, no: Any, yes: Any) -> str:
    if np.dtype(dtype) != bool:
      return self.node("Where", which, yes, no)
    return self.cast(self.node("Where", which, self.cast(yes, "i4"), self.cast(no, "i4")), bool)

  def _product(self, out: Any, left: Any, right: Any, summed: Any, batch: Any) -> str:
    matrices = []
    for side, x in enumerate((left, right)):
      free = [i for i in range(len(x.shape)) if i not in (*summed[side], *batch[side])]
      groups = [batch[side], *((summed[side], free) if side else (free, summed[side]))]
      order = [int(i) for group in groups for i in group]
      sizes = [int(np.prod([x.shape[i] for i in group])) for group in groups]
      (matrix,) = self.call(lambda x, o=order, s=sizes: x.transpose(o).reshape(s), x)
      matrices.append(matrix)
    return self.node("Reshape", self.node("MatMul", *matrices), out.shape)

  def _indexed(self, step: Any, inputs: list[Any]) -> str:
    """Gathers and scatters, on the flattened operand. Indices are clamped into range."""
    kind, options, (x, *rest) = step.primitive.name, step.params, inputs
    if kind.startswith("dynamic"):
      update, starts = (None, rest) if kind == "dynamic_slice" else (rest[0], rest[1:])
      sizes, axes = options.get("slice_sizes") or update.shape, tuple(range(len(x.shape)))  # type: ignore[union-attr]
      (indices,) = self.call(lambda *starts: jax.numpy.stack(starts), *starts)
      numbers = jax.lax.GatherDimensionNumbers(axes, (), axes)
    elif kind == "gather":
      (indices,), update, numbers, sizes = (
        rest,
        None,
        options["dimension_numbers"],
        options["slice_sizes"],
      )
    else:
      (indices, update), scatter = rest, options["dimension_numbers"]
      numbers, window = jax.lax.GatherDimensionNumbers(*scatter), iter(scatter.update_window_dims)
      single = scatter.inserted_window_dims + scatter.operand_batching_dims
      sizes = [1 if i in single else update.shape[next(window)] for i in range(len(x.shape))]
    entries = np.arange(np.prod(x.shape), dtype=np.int32).reshape(x.shape)
    base = np.asarray(jax.lax.gather(entries, np.zeros(indices.shape, "i4"), numbers, sizes))
    moved = list(numbers.start_index_map)
    highest, strides = np.subtract(x.shape, sizes)[moved], np.array(entries.strides)[moved] // 4

    def find(indices: jax.Array) -> jax.Array:
      offsets = (indices.astype("i4").clip(0, highest) * strides).sum(-1)
      return base + jax.numpy.expand_dims(offsets, numbers.offset_dims)

    (places,), flat = self.call(find, indices), self.node("Reshape", x, [-1])
    if update is None:
      return self.node("Gather", flat, places)
    how = {"add": "add", "min": "min", "max": "max", "mul": "mul"}.get(kind[8:], "none")
    places, update = (self.node("Reshape", y, [-1]) for y in (places, update))
    return self.node(
      "Reshape", self.node("ScatterElements", flat, places, update, reduction=how), x.shape
    )

  def _scan(self, step: Any, inputs: list[Any]) -> list[Any]:
    def unstacked(variables: Any, inside: Any) -> int:  # JAX's own counts differ by version.
      return sum(x.aval.ndim == y.ndim for x, y in zip(variables, inside, strict=True))

    options, body = step.params, step.params["jaxpr"]
    carried = unstacked(step.outvars, body.out_avals)
    fixed = unstacked(step.invars, body.in_avals) - carried
    carry, rows = inputs[fixed : fixed + carried], {}
    for index in range(options["length"])[:: -1 if options["reverse"] else 1]:
      sliced = self.call(lambda *xs, i=index: [x[i] for x in xs], *inputs[fixed + carried :])
      results = self.run(body, [*inputs[:fixed], *carry, *sliced])
      carry, rows[index] = results[:carried], results[carried:]
    columns = zip(*(rows[index] for index in sorted(rows)), strict=True)
    return [*carry, *(self.call(lambda *xs: jax.numpy.stack(xs), *xs)[0] for xs in columns)]


def _max_pool(window: Sequence[int]) -> Callable[[jax.Array], jax.Array]:
  """Over windows that neither overlap nor pad."""

  def pool(x: jax.Array) -> jax.Array:
    tiles = [(size // side, side) for size, side in zip(x.shape, window, strict=True)]
    whole = x[tuple(slice(count * side) for count, side in tiles)]
    return whole.reshape(np.ravel(tiles)).max(range(1, 2 * x.ndim, 2))

  return pool


def _arctan2(y: jax.Array, x: jax.Array) -> jax.Array:
  turned = jax.numpy.where(x < 0, jax.numpy.where(y < 0, -np.pi, np.pi), 0.0)
  return jax.numpy.arctan(y / jax.numpy.where(x == 0, 1e-30, x)) + turned
