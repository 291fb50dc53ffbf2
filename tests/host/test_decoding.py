"""The decoders: their mathematics, their results, and their warnings."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.cluster import KMeans

from bitgist import BitgistError, SketchKMeans
from bitgist._cluster import mixture as decoder
from bitgist._cluster.clompr import Pursuit
from bitgist._cluster.decode import solve
from bitgist._cluster.design import design_sketcher
from bitgist._cluster.kmeans import Cloud, suggest
from bitgist._cluster.mixture import Objective
from bitgist._cluster.observation import Observation, complex_sums, smoothed
from bitgist._core.input import Input
from bitgist._core.sketch import Sketch
from bitgist._core.sketcher import Sketcher
from made_up import blobs, sketch_of


def error_ratio(X, centres):
    best = KMeans(len(centres), n_init=10, random_state=0).fit(X).inertia_
    return cdist(X, centres, "sqeuclidean").min(axis=1).sum() / best


def slopes(function, point, step):
    """Central differences along every axis."""
    steps = step * np.eye(point.size, dtype=point.dtype).reshape(-1, *point.shape)
    found = [(function(point + each) - function(point - each)) / (2 * step) for each in steps]
    return np.reshape(found, point.shape)


@pytest.fixture(params=["quantised", "complex"])
def seen(request):
    X = blobs(3, 3)
    sketch = sketch_of(X, 80)
    complex_sketch = complex_sums(sketch.sketcher, X) if request.param == "complex" else None
    return Observation(sketch, complex_sketch)


@pytest.mark.parametrize("gaussian", [False, True])
def test_clompr_gradients(seen, gaussian):
    pursuit, random = Pursuit(seen, gaussian), np.random.default_rng(0)
    atom = random.normal(-0.5, 0.5, len(pursuit.bounds))
    expected = slopes(lambda at: pursuit.unlikeness(at, seen.values)[0], atom, 1e-6)
    assert pursuit.unlikeness(atom, seen.values)[1] == pytest.approx(expected, abs=1e-6)
    packed = random.uniform(-1, 1, 4 * (len(atom) + 1))
    expected = slopes(lambda at: pursuit.misfit(at)[0], packed, 1e-6)
    assert pursuit.misfit(packed)[1] == pytest.approx(expected, abs=1e-7)


def penalty(objective, fit, strength):
    """The cost whose gradient `Objective.penalty` gives, for one fit."""
    means, logs, log_weights, factors = decoder._parts(fit, d := objective.d)
    weights, basis = softmax(log_weights.ravel()), objective.basis
    second = np.diag(weights @ np.exp(logs)) + np.einsum("l,li,lj->ij", weights, means, means)
    second += np.einsum("l,lri,lrj->ij", weights, factors, factors)
    excess = np.diag(basis.T @ second @ basis) - objective.variances
    moments = decoder._MEAN_WEIGHT * np.mean((weights @ means @ basis) ** 2)
    moments += decoder._VARIANCE_WEIGHT * np.mean(excess**2)
    unlike, reach = logs - 0.8 * logs.mean(0) - 0.2 * logs.mean(), decoder._MEAN_REACH * (d + 4)
    priors = [
        decoder._COVARIANCE_PRIOR * objective.trust * (second - objective.second) ** 2,
        (decoder._ALIKE_PRIOR * unlike - 2 * decoder._WIDTH_PRIOR) * logs,
        -decoder._MEAN_PRIOR * reach / (1 + (means**2).sum(axis=1) / reach),
        decoder._FACTOR_PRIOR * factors**2,
        -2 * decoder._WEIGHT_PRIOR * np.log(weights),
    ]
    return (moments + strength * sum(each.sum() for each in priors)) / 2


def test_mixture_gradients(seen):
    objective, strength = Objective(seen), np.full((1, 1, 1), 0.01)
    point = np.random.default_rng(0).normal(0, 0.5, (1, 4, 13))
    point[..., 3:6] -= 2
    expected = slopes(lambda at: penalty(objective, at[0], 0.01), point, 1e-5)
    assert objective.penalty(point, strength) == pytest.approx(expected, abs=1e-6)

    # The misfit comes from float32 tables, so its differences are coarser.
    point = point.astype(np.float32)
    expected = slopes(lambda at: objective.misfit(at, objective.whole)[0][0] / 2, point, 0.03)
    found = objective.misfit(point, objective.whole)[1]
    assert np.linalg.norm(found - expected) < 0.02 * np.linalg.norm(expected)


@pytest.mark.parametrize("variance", [1e-3, 0.05, 1, 9])
def test_the_tables_hold_the_mean_of_a_square_wave_over_a_gaussian(variance):
    angles = np.linspace(-9, 9, 101)
    grid = np.linspace(-6, 6, 20001)
    density = np.exp(-(grid**2) / 2) / np.exp(-(grid**2) / 2).sum()
    turns = angles[:, None] + np.sqrt(variance) * grid
    found = smoothed(angles.astype("f4"), np.full(101, variance, "f4"), square=True)[0]
    for wave, mean in zip((np.cos, np.sin), found, strict=True):
        assert mean == pytest.approx(np.pi / 4 * np.sign(wave(turns)) @ density, abs=2e-3)


def test_sketch_distances_estimate_the_exact_kernel_mmd():
    """Gaussian frequencies give a Gaussian kernel; bits give its odd harmonics, as 1 / h^2."""
    random, width, shift, count = np.random.default_rng(0), 50, 12, 8000
    X, Y = (random.normal(*shape, (300, 2)).astype(np.int16) for shape in [(0, 40), (35, 60)])
    rows = np.rint(random.normal(0, 2**shift / np.pi / width, (count, 2))).astype(np.int8)
    dithers = random.integers(2 << shift, size=count).astype(np.uint16)
    sketcher = Sketcher(Input.fit(X), None, rows, dithers, shift, np.zeros(2, np.int16), 0)

    def exact(harmonic):
        def mean(a, b):
            return np.exp(-cdist(a, b, "sqeuclidean") * harmonic**2 / (2 * width**2)).mean()

        return mean(X, X) + mean(Y, Y) - 2 * mean(X, Y)

    gaps = (complex_sums(sketcher, X) - complex_sums(sketcher, Y)) / 300
    assert np.mean(np.abs(gaps) ** 2) == pytest.approx(exact(1), rel=0.04)
    gaps = Sketch.of(sketcher, [X]).sums.waves - Sketch.of(sketcher, [Y]).sums.waves
    series = sum(8 / (np.pi * h) ** 2 * exact(h) for h in range(1, 60, 2))
    assert np.mean(gaps**2) == pytest.approx(series, rel=0.04)


@pytest.mark.parametrize("method", ["mixture", "clompr", "clompr-gaussian"])
def test_each_decoder_finds_separate_clusters_and_their_shares(method):
    X = blobs(4, 3, shares=[0.4, 0.3, 0.2, 0.1])
    fitted = SketchKMeans(4, method=method).fit(X)
    assert error_ratio(X, fitted.cluster_centers_) < (1.01 if method == "mixture" else 1.1)
    assert fitted.weights_ == pytest.approx([0.4, 0.3, 0.2, 0.1], abs=0.02)
    assert not fitted.warnings_


def test_a_published_decoder_that_does_badly_says_so():
    X = blobs(4, 3, shares=[0.4, 0.3, 0.2, 0.1])
    found = solve(sketch_of(X, 60), 4, method="clompr")
    assert error_ratio(X, found.centres) > 1.2
    assert "use mixture" in "".join(found.warnings)


def test_the_mixture_has_the_datas_mean_and_covariance():
    X = blobs(3, 3)
    mixture = solve(sketch_of(X, 200), 3).mixture
    mean = mixture.weights @ mixture.means
    gaps = mixture.means - mean
    covariance = np.tensordot(mixture.weights, mixture.covariances, 1)
    covariance += (gaps.T * mixture.weights) @ gaps
    assert mean == pytest.approx(X.mean(axis=0), abs=0.02 * X.std())
    assert covariance == pytest.approx(np.cov(X.T), abs=0.03 * X.var())


@pytest.mark.slow
@pytest.mark.parametrize("moves", [[[20000, 0, 0]], [[0, -15000, 0], [0, 9000, 25000]]])
def test_rare_outliers_need_the_far_list_and_are_missed_with_a_warning(moves):
    X, k = blobs(2, 3), 2 + len(moves)
    X[-6:] += np.resize(np.int16(moves), (6, 3))
    assert error_ratio(X, solve(sketch_of(X, 200), k).centres) < 1.02
    blind = sketch_of(X, 200, far=False)
    assert not len(blind.sums.far)
    assert "keep the far list" in "".join(solve(blind, k).warnings)


@pytest.mark.parametrize(("scale", "sums", "cause"), [(1, 20, "sums"), (8, 240, "calibrated")])
def test_too_few_sums_and_a_wrong_scale_are_warned_of(scale, sums, cause):
    X = blobs(4, 3)
    sketcher = design_sketcher(Input.fit(X), X[:256] * np.int16(scale), sums=sums)
    assert cause in "".join(solve(Sketch.of(sketcher, [X]), 4).warnings)


@pytest.mark.parametrize("k", [1, 3, 5])
def test_the_number_of_clusters_is_suggested_with_evidence(k):
    found = solve(sketch_of(blobs(k, 4), 400), None)
    assert len(found.centres) == k
    assert [row["k"] for row in found.evidence] == list(range(1, 13))


@pytest.mark.slow
def test_a_knee_that_one_blob_shows_by_chance_suggests_no_clusters():
    found = []
    for seed in range(20):
        cloud = Cloud(np.random.default_rng(seed).normal(size=(300, 2)), np.ones(300))
        k, evidence = suggest(cloud, 12, np.random.default_rng(seed))
        if 1.5 <= max(row["knee"] for row in evidence) < 2:
            found.append(k)
    assert len(found) >= 3 and set(found) == {1}


def test_two_blobs_that_overlap_are_found_by_a_faint_knee():
    points = np.random.default_rng(0).normal(size=(2000, 2))
    points[::2, 0] += 3.2
    k, evidence = suggest(Cloud(points, np.ones(2000)), 12, np.random.default_rng(0))
    assert k == 2 and evidence[1]["knee"] < 2


def test_a_centroid_is_described_by_what_sets_it_apart():
    X = blobs(1, 3)
    X[:1000, 1] += 900
    input = replace(Input.fit(X), names=("flow", "heat", "load"))
    sketch = Sketch.of(design_sketcher(input, X[::10]), [X])
    common, rare = solve(sketch, 2).descriptions
    assert common.startswith("low heat") and rare.startswith("high heat")
    assert "flow" not in rare


def test_anomaly_scores_put_the_edge_of_a_state_at_100():
    X = blobs(3, 3)
    centroids = solve(sketch_of(X, 200), 3).centroids
    assert 0.96 < np.mean(centroids.judge(X)[1] <= 100) < 1
    assert (centroids.judge(X + np.int16(3000))[1] > 300).all()


def test_degenerate_sketches_decode_or_are_refused():
    same = np.full((500, 3), 7, np.int16)
    found = solve(sketch_of(same, 60), 2)
    assert found.centres == pytest.approx(7) and "only 1 of the 2" in "".join(found.warnings)
    with pytest.raises(BitgistError, match="too few"):
        solve(sketch_of(same[:2], 60), 3)
