import numpy as np

from effectd.engines.activations import sigmoid, softmax

EXTREMES = [0, 1e-300, -1e-300, 700, -700, 800, -800, 1e300, -1e300, np.inf, -np.inf, np.nan]


@np.errstate(all="ignore")
def test_sigmoid_and_softmax_hold_to_the_last_digits():
    random = np.random.default_rng(0)
    raw = np.append(random.normal(size=3000) * 10 ** random.uniform(-3, 2.5, 3000), EXTREMES)
    np.testing.assert_allclose(sigmoid(raw.copy()), 1 / (1 + np.exp(-raw)), rtol=1e-15, atol=1e-307)
    raw = np.stack([raw, random.permutation(raw), random.normal(size=len(raw))])
    powers = np.exp(raw - raw.max(axis=0))
    np.testing.assert_allclose(softmax(raw.copy()), powers / powers.sum(axis=0), rtol=1e-15, atol=1e-307)
