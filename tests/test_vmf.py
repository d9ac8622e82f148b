"""The von Mises-Fisher distribution, against SciPy."""

import distrax
import jax
import numpy as np
import pytest
import scipy.special
import scipy.stats

from xnav.skills.vmf import VonMisesFisher

KEY = jax.random.key(0)
KAPPAS = np.float32([0.01, 1, 10, 50, 1000, 10_000])


def direction(size, seed):
  vector = np.random.default_rng(seed).normal(size=size)
  return vector / np.linalg.norm(vector)


def mean_cosine(size, kappa):
  return scipy.special.ive(size / 2, kappa) / scipy.special.ive(size / 2 - 1, kappa)


@pytest.mark.parametrize("size", [2, 3, 16, 64])
def test_density_entropy_mean_and_samples(size):
  mean = direction(size, 0)
  references = [scipy.stats.vonmises_fisher(mean, float(kappa), seed=0) for kappa in KAPPAS]
  points = np.stack([reference.rvs(3000) for reference in references], axis=1)

  @jax.jit
  def ours(points):
    vmf = VonMisesFisher(np.float32(mean), KAPPAS)
    assert isinstance(vmf, distrax.Distribution) and vmf.batch_shape == KAPPAS.shape
    return vmf.log_prob(points), vmf.entropy(), vmf.mean(), vmf.sample(seed=KEY, sample_shape=3000)

  densities, entropies, means, samples = jax.device_get(ours(np.float32(points)))
  np.testing.assert_allclose(np.linalg.norm(samples, axis=-1), 1, atol=1e-5)
  for index, reference in enumerate(references):
    theirs, drawn = points[:, index], samples[:, index]
    np.testing.assert_allclose(densities[:, index], reference.logpdf(theirs), atol=2e-3)
    np.testing.assert_allclose(entropies[index], reference.entropy(), atol=2e-3)
    np.testing.assert_allclose(means[index], mean_cosine(size, reference.kappa) * mean, atol=2e-6)
    for probe in (mean, direction(size, 1)):
      apart = (np.linalg.norm(x - probe, axis=1) for x in (drawn, theirs))
      assert scipy.stats.ks_2samp(*apart).pvalue > 1e-4


def test_the_divergence_of_every_pair_of_concentrations():
  one, other = direction(16, 0), direction(16, 0) + 0.05 * direction(16, 1)
  other /= np.linalg.norm(other)
  ours = jax.jit(
    lambda: VonMisesFisher(np.float32(one), KAPPAS[:, None]).kl_divergence(
      VonMisesFisher(np.float32(other), KAPPAS)
    )
  )()
  for (row, column), found in np.ndenumerate(ours):
    first, second = float(KAPPAS[row]), float(KAPPAS[column])
    cross = scipy.stats.vonmises_fisher(other, second).logpdf(other)
    cross += second * (mean_cosine(16, first) * one @ other - 1)
    wanted = -scipy.stats.vonmises_fisher(one, first).entropy() - cross
    np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-4)


def test_the_gradient_by_the_concentration_is_the_cosine_less_its_mean():
  mean, point = np.float32(direction(16, 0)), np.float32(direction(16, 1))
  slopes = jax.jit(jax.vmap(jax.grad(lambda x: VonMisesFisher(mean, x).log_prob(point))))(KAPPAS)
  np.testing.assert_allclose(slopes, mean @ point - mean_cosine(16, np.float64(KAPPAS)), atol=1e-5)
