import pickle
import tracemalloc

import dask.array
import dask.dataframe
import numpy as np
import pandas
import pytest
from distributed import Client, LocalCluster
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator

from bitgist import BitgistError, SketchKMeans
from bitgist._core.sketch import Sums
from made_up import blobs, gesture, windows

X = blobs(3, 4, rows=9000, shares=[0.5, 0.3, 0.2])
TRUTH = SketchKMeans(3).fit(X)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_passes_the_estimator_checks():
    check_estimator(SketchKMeans(3, sketch_size=64))


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (0.01, 1e5), (1e7, 0)])
def test_centres_are_in_the_units_of_x(scale, offset):
    centres = SketchKMeans(3).fit(X * scale + offset).cluster_centers_
    assert (centres - offset) / scale == pytest.approx(TRUTH.cluster_centers_, abs=10)


@pytest.mark.slow
def test_wide_vectors_and_windows_are_projected():
    wide = X @ np.random.default_rng(0).normal(size=(4, 200))
    assert adjusted_rand_score(TRUTH.labels_, SketchKMeans(3).fit_predict(wide)) > 0.99
    windows = np.concatenate([gesture(label, 64) for label in ("idle", "wave", "shake")])
    labels = SketchKMeans(3).fit_predict(windows.reshape(-1, 64, 3))
    assert adjusted_rand_score(np.arange(300) // 100, labels) == 1


@pytest.mark.slow
def test_the_complex_sketch_decodes_too():
    fitted = SketchKMeans(3, sketch_size=2048, method="clompr-gaussian", quantised=False).fit(X)
    assert fitted.cluster_centers_ == pytest.approx(TRUTH.cluster_centers_, abs=10)


def test_partial_fit_counts_every_row_as_a_board_would():
    estimator = SketchKMeans(3)
    for batch in np.array_split(X, 23):
        estimator.partial_fit(batch)
    assert estimator.sketch_.sums == Sums.of(estimator.sketch_.sketcher, X)
    assert estimator.cluster_centers_ == pytest.approx(TRUTH.cluster_centers_, abs=10)


def test_sorted_rows_outgrow_the_calibration_with_a_warning():
    estimator = SketchKMeans(3)
    for batch in np.array_split(X[np.argsort(TRUTH.labels_)], 30):
        estimator.partial_fit(batch)
    with pytest.warns(UserWarning, match="outgrew the calibration"):
        assert estimator.cluster_centers_ == pytest.approx(TRUTH.cluster_centers_, abs=15)


def test_streaming_keeps_nothing_of_what_has_passed():
    estimator = SketchKMeans(3).partial_fit(X)
    tracemalloc.start()
    held = [(estimator.partial_fit(X), tracemalloc.get_traced_memory()[0])[1] for _ in range(30)]
    tracemalloc.stop()
    assert estimator.sketch_.windows == 31 * len(X)
    assert held[-1] - held[4] < X.nbytes


@pytest.mark.slow
def test_dask_collections_are_sketched_by_partition_on_a_cluster():
    ordered = X[np.argsort(TRUTH.labels_, kind="stable")]
    array = dask.array.from_array(ordered, chunks=(700, 2))
    frame = dask.dataframe.from_pandas(pandas.DataFrame(ordered), npartitions=11)
    with (
        LocalCluster(2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster),
    ):
        for collection in (array, frame):
            fitted = SketchKMeans(3).fit(collection)
            assert fitted.sketch_.sums == Sums.of(fitted.sketch_.sketcher, X)
            assert np.array_equal(fitted.predict(collection).compute(), np.sort(TRUTH.labels_))


@pytest.mark.parametrize("options", [{"n_clusters": 0}, {"method": "lloyd"}, {"sketch_size": 1}])
def test_bad_parameters_are_refused(options):
    with pytest.raises(BitgistError):
        SketchKMeans(**options).fit(X)


def test_the_mixture_is_in_the_datas_own_units():
    X = np.random.default_rng(0).normal(0, 0.01, (4000, 2)) + np.tile([[5, 5], [5.2, 5]], (2000, 1))
    mixture = SketchKMeans(n_clusters=2, random_state=0).fit(X).mixture_
    assert mixture.weights[mixture.means[:, 0] < 5.1].sum() == pytest.approx(0.5, abs=0.03)
    assert mixture.weights @ mixture.means == pytest.approx([5.1, 5], abs=0.005)
    spreads = np.sqrt(np.einsum("k,kii->i", mixture.weights, mixture.covariances))
    assert spreads == pytest.approx(0.01, rel=0.3)


@pytest.mark.slow
def test_score_is_that_of_k_means_and_prefers_the_right_number_of_clusters():
    rows = blobs(4, 5, 800)
    scores = [SketchKMeans(k).fit(rows).score(rows) for k in (2, 4)]
    assert scores[1] == pytest.approx(KMeans(4, n_init=5).fit(rows).score(rows), rel=0.03)
    assert scores[0] < 2 * scores[1]
    cut = windows(seconds=6)
    assert 0 > SketchKMeans(3).fit(cut).score(cut) > SketchKMeans(1).fit(cut).score(cut)


def test_a_dask_frame_must_have_the_fitted_columns_in_their_order():
    frame = pandas.DataFrame(X[:600], columns=list("abcd"))
    right, reordered = (dask.dataframe.from_pandas(f, 2) for f in (frame, frame[list("dcba")]))
    for fitted in (SketchKMeans(3, sketch_size=64).fit(rows) for rows in (frame, right)):
        assert np.array_equal(fitted.predict(right).compute(), fitted.predict(frame))
        with pytest.raises(ValueError, match="same order"):
            fitted.predict(reordered)


@pytest.mark.parametrize("how", ["fit", "partial_fit"])
def test_without_a_far_list_a_pickle_holds_no_row_and_can_go_on(how):
    rows = X[:600].astype(float)
    fitted = getattr(SketchKMeans(3, far_list=False), how)(rows)
    saved = pickle.dumps(fitted)
    assert not any(row.tobytes() in saved for row in rows)
    loaded = pickle.loads(saved)
    assert np.array_equal(loaded.predict(rows), fitted.predict(rows))
    assert loaded.partial_fit(X[600:900]).sketch_.windows == 900
    with pytest.raises(BitgistError, match="fit all the rows together"):
        loaded.partial_fit(1000 * rows)
