"""`SketchKMeans`: k-means from a sketch, as a scikit-learn estimator."""

import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from bitgist._cluster.baseline import Centroids
from bitgist._cluster.decode import Clustering, check_request, decode
from bitgist._cluster.kmeans import MOST_SUGGESTED
from bitgist._cluster.observation import Mixture
from bitgist._cluster.survey import SAMPLE_ROWS, IncrementalSketch, SketchOptions, Summary, Survey
from bitgist._core.arrays import Array, chunks
from bitgist._core.sketch import Sketch
from bitgist._errors import BitgistError
from bitgist_shared.sketchers import CENTRE_FRACTION

_FAN_IN = 8


def is_partitioned(X: object) -> bool:
    return hasattr(X, "__dask_graph__")


def as_array(X: Any) -> Any:
    """A Dask array whose chunks hold whole rows."""
    array = X.to_dask_array() if hasattr(X, "to_dask_array") else X
    return array.rechunk(dict.fromkeys(range(1, array.ndim), -1))


def outline(X: Any) -> Any:
    """No rows, with X's columns, for scikit-learn's check of their names and number."""
    import pandas as pd

    return pd.DataFrame(columns=X.columns) if hasattr(X, "columns") else np.empty((0, X.shape[1]))


def summarise(X: Any, options: SketchOptions) -> IncrementalSketch:
    """The sketch of a Dask collection. A first pass calibrates on rows from every partition."""
    from dask.delayed import delayed

    blocks = [delayed(_rows)(block) for block in as_array(X).to_delayed().ravel()]
    surveys = [delayed(_survey)(block, options.seed, index) for index, block in enumerate(blocks)]
    survey = _reduced(surveys, _joined).compute()
    if survey is None:
        raise BitgistError("X has no rows")
    sketcher = delayed(options.design(survey), traverse=False)
    parts = [delayed(Summary.of)(sketcher, block, options.quantised) for block in blocks]
    summary = _reduced(parts, Summary.chained).compute()
    return IncrementalSketch(options, survey, summary if survey.rows > SAMPLE_ROWS else None)


def _rows(block: Array) -> Array:
    return np.asarray(check_array(block, allow_nd=True, ensure_min_samples=0))


def _survey(rows: Array, seed: int, index: int) -> Survey | None:
    return Survey.of(rows, np.random.default_rng([seed, index])) if len(rows) else None


def _joined(surveys: list[Survey | None]) -> Survey | None:
    whole = None
    for survey in filter(None, surveys):
        whole = whole.plus(survey, np.random.default_rng(whole.rows)) if whole else survey
    return whole


def _reduced(tasks: list[Any], combine: Callable[[Any], Any]) -> Any:
    from dask.delayed import delayed

    while len(tasks) > 1:
        tasks = [delayed(combine)(tasks[at : at + _FAN_IN]) for at in range(0, len(tasks), _FAN_IN)]
    return tasks[0]


class SketchKMeans(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """k-means that sees the data only through a fixed-size sketch, the one a board would make.

    X is (samples, features) or (windows, time, channels). `fit` and `predict` also take a Dask
    array or dataframe. Windows, and vectors of more than 64 features, are projected first.

    Parameters
    ----------
    n_clusters : int or None, default=8
        The number of clusters. With None, the sketch suggests one.
    sketch_size : int or None, default=None
        The number of sums, m. None gives 10 for each cluster and dimension, within limits.
    method : {"mixture", "clompr", "clompr-gaussian"}, default="mixture"
        The decoder. The last two are the published CL-OMPR, with point atoms and with Gaussian
        ones, on the published distribution of frequencies.
    random_state : int, RandomState or None, default=0
        Seeds the sketch's frequencies and the decoder's search.
    far_list : bool, default=True
        Whether the sketch keeps the 64 most distant rows as they are, so that rare outliers
        can have clusters of their own. With False, neither the sketch, nor the estimator after
        `fit`, nor a pickle of it holds an actual row.
    quantised : bool, default=True
        False decodes the published complex sketch, which no board can compute, in place of bits.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, features)
        The centres, in X's units. Those of windows are their features.
    weights_ : ndarray of shape (n_clusters,)
        Each cluster's share of the rows, the largest first.
    labels_ : ndarray of shape (samples,)
        Each row's cluster. `fit` sets it for data in memory.
    warnings_ : list of str
        Reasons not to trust the result, which are also issued as warnings.
    mixture_ : Mixture
        The Gaussian mixture, with `weights`, `means`, `covariances` and their `factors`.
    sketch_ : Sketch
        Its `to_bytes()` is a file for `bitgist merge`, `cluster` and `drift`.
    centroids_ : Centroids
        What `board.deploy` takes.
    """

    def __init__(
        self,
        n_clusters: int | None = 8,
        *,
        sketch_size: int | None = None,
        method: str = "mixture",
        random_state: Any = 0,
        far_list: bool = True,
        quantised: bool = True,
    ) -> None:
        self.n_clusters = n_clusters
        self.sketch_size = sketch_size
        self.method = method
        self.random_state = random_state
        self.far_list = far_list
        self.quantised = quantised

    def fit(self, X: Any, y: None = None) -> Self:
        """Sketch X, calibrating on rows from all of it, and decode the sketch.

        Parameters
        ----------
        X : array-like of shape (samples, features) or (windows, time, channels)
            The rows, in memory or as a Dask array or dataframe.
        y : None, default=None
            Ignored, as in every clusterer.

        Returns
        -------
        self : SketchKMeans
            The fitted estimator.
        """
        self._forget()
        if is_partitioned(X):
            validate_data(self, outline(X), skip_check_array=True)
            self._stream = summarise(X, self._options()).private()
            self._solution()
        else:
            X = self._validated(X, reset=True)
            self._stream = IncrementalSketch.of(self._options(), X).private()
            self.labels_ = _states(X, self.centroids_)
        return self

    def partial_fit(self, X: Any, y: None = None) -> Self:
        """Add rows in constant memory. The sketch is decoded when a result is next asked for.

        The estimator, but not its sketch, keeps a sample of up to 2,048 rows to calibrate on.
        With `far_list=False`, `fit` and pickling drop that sample, which fixes the calibration.

        Parameters
        ----------
        X : array-like of shape (samples, features) or (windows, time, channels)
            More rows, of the same shape as the earlier ones.
        y : None, default=None
            Ignored, as in every clusterer.

        Returns
        -------
        self : SketchKMeans
            The fitted estimator.
        """
        if hasattr(self, "_stream"):
            self._stream.add(self._validated(X, reset=False))
            self._solved.clear()
            self.__dict__.pop("labels_", None)
        else:
            self._forget()
            self._stream = IncrementalSketch.of(self._options(), self._validated(X, reset=True))
        return self

    def predict(self, X: Any) -> Any:
        """Each row's nearest centroid, in a board's integers.

        Parameters
        ----------
        X : array-like of shape (samples, features) or (windows, time, channels)
            The rows to label, in memory or as a Dask array or dataframe.

        Returns
        -------
        labels : ndarray of shape (samples,)
            Each row's cluster. For a Dask collection it is a lazy Dask array.
        """
        centroids = self.centroids_
        if is_partitioned(X):
            validate_data(self, outline(X), reset=False, skip_check_array=True)
            rows = as_array(X)
            inner = list(range(1, rows.ndim))
            return rows.map_blocks(_states, centroids, drop_axis=inner, meta=np.empty(0, np.int32))
        return _states(self._validated(X, reset=False), centroids)

    def fit_predict(self, X: Any, y: None = None) -> Any:
        """Fit to X, and give each of its rows a cluster.

        Parameters
        ----------
        X : array-like of shape (samples, features) or (windows, time, channels)
            The rows, in memory or as a Dask array or dataframe.
        y : None, default=None
            Ignored, as in every clusterer.

        Returns
        -------
        labels : ndarray of shape (samples,)
            Each row's cluster. For a Dask collection it is a lazy Dask array.
        """
        self.fit(X)
        return self.predict(X) if is_partitioned(X) else self.labels_

    def score(self, X: Any, y: None = None) -> float:
        """Minus the sum of squared distances from each row to its nearest centre, as in KMeans.

        Parameters
        ----------
        X : array-like of shape (samples, features) or (windows, time, channels)
            Distances between vectors are in X's units. Those between windows are between their
            standardised and projected features, which is where they are clustered.
        y : None, default=None
            Ignored, as in every clusterer.

        Returns
        -------
        score : float
            At most 0; higher is better.
        """
        centroids, total = self.centroids_, 0.0
        X = self._validated(X, reset=False)
        for part in chunks(len(X), X[:1].size):
            rows, centres = X[part].reshape(len(X[part]), -1), self.cluster_centers_
            if centroids.input.window > 1:
                rows = centroids.reduce(centroids.input.features(X[part]))
                centres = centroids.centres / 2**CENTRE_FRACTION
            total += (pairwise_distances_argmin_min(rows.astype(float), centres)[1] ** 2).sum()
        return -float(total)

    @property
    def cluster_centers_(self) -> Array:
        return self._solution().centres

    @property
    def weights_(self) -> Array:
        return self._solution().weights

    @property
    def warnings_(self) -> list[str]:
        return self._solution().warnings

    @property
    def mixture_(self) -> Mixture:
        return self._solution().mixture

    @property
    def centroids_(self) -> Centroids:
        return self._solution().centroids

    @property
    def sketch_(self) -> Sketch:
        check_is_fitted(self)
        return self._stream.summary.sketch

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        return state | ({"_stream": self._stream.private()} if "_stream" in state else {})

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_stream")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def _forget(self) -> None:
        for name in ("_stream", "labels_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        self._solved: dict[tuple[int | None, str], Clustering] = {}

    def _validated(self, X: Any, reset: bool) -> Array:
        return np.asarray(validate_data(self, X, reset=reset, allow_nd=True))

    def _options(self) -> SketchOptions:
        for name in ("n_clusters", "sketch_size"):
            if not isinstance(value := getattr(self, name), Integral | None) or value == 0:
                raise BitgistError(f"{name} must be a whole number above 0, or None; not {value!r}")
        check_request(self.n_clusters, self.method)
        seed = int(check_random_state(self.random_state).randint(2**31))
        k, published = self.n_clusters or MOST_SUGGESTED, self.method != "mixture"
        return SketchOptions(k, self.sketch_size, self.far_list, self.quantised, seed, published)

    def _solution(self) -> Clustering:
        check_is_fitted(self)
        key = (self.n_clusters, self.method)
        if key not in self._solved:
            summary = self._stream.summary
            found = decode(
                summary.sketch,
                self.n_clusters,
                method=self.method,
                seed=self._stream.options.seed,
                spectrum=summary.spectrum,
            )
            if rows := self._stream.sampled_rows:
                found.warnings.append(
                    f"later rows outgrew the calibration, so a sample of {SAMPLE_ROWS:,} stands in "
                    f"for the first {rows:,}; shuffle the rows, or use fit, to count every one"
                )
            self._solved[key] = found
            for text in found.warnings:
                warnings.warn(text, stacklevel=3)
        return self._solved[key]


def _states(X: Array, centroids: Centroids) -> Array:
    states = np.empty(len(X), np.int32)
    for part in chunks(len(X), X[:1].size):
        rows = check_array(X[part], allow_nd=True, ensure_min_samples=0)
        states[part] = centroids.judge(centroids.input.features(rows))[0]
    return states
