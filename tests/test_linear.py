import jax
import numpy as np
import pytest

from xnav.nets import linear


@pytest.mark.parametrize(("native", "dtype"), [(True, "bfloat16"), (False, "float32")])
def test_large_kernels_are_halved_only_where_the_cpu_multiplies_them(native, dtype, monkeypatch):
  monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
  monkeypatch.setitem(linear.__cpu_features__, "AVX512BF16", native)
  layer, x = linear.Linear(512), np.random.default_rng(0).normal(size=(4, 256)).astype("f4")
  weights = layer.init(jax.random.key(0), x)
  run = linear.halved(weights)
  assert (run["params"]["kernel"].dtype, run["params"]["bias"].dtype) == (dtype, "float32")
  expected = x @ np.asarray(weights["params"]["kernel"])
  np.testing.assert_allclose(layer.apply(run, x), expected, atol=0.02)
