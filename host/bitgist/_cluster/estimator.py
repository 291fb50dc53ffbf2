"""`SketchKMeans`: k-means from a sketch, as a scikit-learn estimator."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from bitgist._cluster import design
from bitgist._cluster.baseline import Centroids
from bitgist._cluster.decode import Clustering, check_request, solve
from bitgist._cluster.design import CALIBRATION_VECTORS, Sample, design_sketcher
from bitgist._cluster.kmeans import MOST_SUGGESTED
from bitgist._cluster.observation import Mixture, complex_sums
from bitgist._core.arrays import Array, chunks, in_chunks
from bitgist._core.input import Input
from bitgist._core.sketch import Sketch
from bitgist._core.sketcher import Sketcher
from bitgist._errors import BitgistError
from bitgist_shared import limits
from bitgist_shared.sketchers import CENTRE_FRACTION

_SAMPLE_ROWS = 2048
_SPREAD_COUNTS = (8, 256)  # a spread of fractions becomes this many integers: the rest is headroom
_OUTGROWN = 2  # spreads
_FAN_IN = 8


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
        """
        options = self._afresh()
        if _is_partitioned(X):
            self._stream = _Stream.of_partitions(options, self._dask_rows(X, reset=True)).private()
            self._solution()
        else:
            X = self._rows(X, reset=True)
            self._stream = _Stream.of(options, X).private()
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
        """
        if hasattr(self, "_stream"):
            self._stream.add(self._rows(X, reset=False))
            self._solved.clear()
            self.__dict__.pop("labels_", None)
        else:
            self._stream = _Stream.of(self._afresh(), self._rows(X, reset=True))
        return self

    def predict(self, X: Any) -> Any:
        """Each row's nearest centroid, in a board's integers; for Dask, as a lazy array.

        Parameters
        ----------
        X : array-like of shape (samples, features) or (windows, time, channels)
            The rows to label, in memory or as a Dask array or dataframe.
        """
        centroids = self.centroids_
        if not _is_partitioned(X):
            return _states(self._rows(X, reset=False), centroids)
        rows = self._dask_rows(X, reset=False)
        inner = list(range(1, rows.ndim))
        return rows.map_blocks(_states, centroids, drop_axis=inner, meta=np.empty(0, np.int32))

    def fit_predict(self, X: Any, y: None = None) -> Any:
        """Fit to X, and give each of its rows a cluster; for Dask, as a lazy array.

        Parameters
        ----------
        X : array-like of shape (samples, features) or (windows, time, channels)
            The rows, in memory or as a Dask array or dataframe.
        y : None, default=None
            Ignored, as in every clusterer.
        """
        self.fit(X)
        return self.predict(X) if _is_partitioned(X) else self.labels_

    def score(self, X: Any, y: None = None) -> float:
        """Minus the sum of squared distances from each row to its nearest centre, as in KMeans.

        Parameters
        ----------
        X : array-like of shape (samples, features) or (windows, time, channels)
            Distances between vectors are in X's units. Those between windows are between their
            standardised and projected features, which is where they are clustered.
        y : None, default=None
            Ignored, as in every clusterer.
        """
        centroids, X = self.centroids_, self._rows(X, reset=False)
        rows, centres = X.reshape(len(X), -1), self.cluster_centers_
        if centroids.input.window > 1:
            rows = centroids.reduce(in_chunks(centroids.input.features, X, X[0].size))
            centres = centroids.centres / 2**CENTRE_FRACTION
        return -float((pairwise_distances_argmin_min(rows, centres)[1] ** 2).sum())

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
        return replace(self._solution().centroids, baseline=None)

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

    def _afresh(self) -> "_Options":
        """The checked parameters. What was fitted is forgotten."""
        for name in ("_stream", "labels_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        self._solved: dict[tuple[int | None, str], Clustering] = {}
        for name in ("n_clusters", "sketch_size"):
            if not isinstance(value := getattr(self, name), Integral | None) or value == 0:
                raise BitgistError(f"{name} must be a whole number above 0, or None; not {value!r}")
        check_request(self.n_clusters, self.method)
        seed = int(check_random_state(self.random_state).randint(2**31))
        k, published = self.n_clusters or MOST_SUGGESTED, self.method != "mixture"
        return _Options(k, self.sketch_size, self.far_list, self.quantised, published, seed)

    def _rows(self, X: Any, reset: bool) -> Array:
        return np.asarray(validate_data(self, X, reset=reset, allow_nd=True))

    def _dask_rows(self, X: Any, reset: bool) -> Any:
        """A Dask array whose chunks hold whole rows. Only its columns are checked here."""
        import pandas as pd

        frame = hasattr(X, "columns")
        empty = pd.DataFrame(columns=X.columns) if frame else np.empty((0, X.shape[1]))
        validate_data(self, empty, reset=reset, skip_check_array=True)
        array = X.to_dask_array() if frame else X
        return array.rechunk(dict.fromkeys(range(1, array.ndim), -1))

    def _solution(self) -> Clustering:
        check_is_fitted(self)
        if (key := (self.n_clusters, self.method)) not in self._solved:
            sketch, spectrum = self._stream.summary
            found = self._solved[key] = solve(sketch, *key, self._stream.options.seed, spectrum)
            if (rows := self._stream.stood_in) > _SAMPLE_ROWS:
                found.warnings.append(
                    f"later rows outgrew the calibration, so a sample of {_SAMPLE_ROWS:,} stands in"
                    f" for the first {rows:,}; shuffle the rows, or use fit, to count every one"
                )
            for text in found.warnings:
                warnings.warn(text, stacklevel=3)
        return self._solved[key]


def _is_partitioned(X: object) -> bool:
    return hasattr(X, "__dask_graph__")


def _checked(block: Array) -> Array:
    return np.asarray(check_array(block, allow_nd=True, ensure_min_samples=0))


def _states(X: Array, centroids: Centroids) -> Array:
    def of(rows: Array) -> Array:
        return centroids.judge(centroids.input.features(_checked(rows)))[0].astype(np.int32)

    return in_chunks(of, X, X[:1].size)


class _Survey(NamedTuple):
    """A sample of some rows, and each channel's least and greatest value if there are any."""

    sample: Sample
    ends: Array

    @classmethod
    def of(cls, X: Array, seed: Any) -> "_Survey":
        if X.ndim > 3:
            raise BitgistError(f"X has {X.ndim} axes; give (samples, features) or windows")
        sample, random = Sample(_SAMPLE_ROWS, X[:0].copy()), np.random.default_rng(seed)
        for part in chunks(len(X), X[:1].size):
            sample = sample.adding(X[part], random)
        return cls(sample, _ends(X))

    @classmethod
    def joined(cls, parts: "Sequence[_Survey]") -> "_Survey":
        ends = _ends(np.concatenate([part.ends for part in parts]))
        return cls(Sample.joined([part.sample for part in parts]), ends)

    def input(self) -> Input:
        rows = self.sample.rows
        samples = np.concatenate([rows.reshape(-1, rows.shape[-1]), self.ends])
        if rows.ndim == 3 and rows.shape[1] > 1:
            return Input.fit(samples, window=rows.shape[1])
        input, rows = Input.fit(samples, uniform=True), samples[:-2]
        spread = np.sqrt(design.tamed(rows.astype(float)).var(axis=0).mean())
        if (input.scale, input.offset) == ((1.0,), (0.0,)) and (rows % 1 == 0).all() and spread:
            return input
        # Centred, so that the headroom lies on both sides.
        offset = np.float32(np.median(rows, axis=0)).astype(float)
        peak = max(np.abs(self.ends - offset).max(), 1e-30)
        least, most = np.array(_SPREAD_COUNTS) / (spread if spread > 1e-30 else peak)
        scale = np.exp2(np.floor(np.log2(np.clip(8192 / peak, least, most))))
        return replace(input, scale=(scale,), offset=tuple(offset))

    def clips(self, input: Input) -> bool:
        return bool((np.abs(input.quantise(self.ends).astype(int)) >= 32767).any())


def _ends(X: Array) -> Array:
    axes = tuple(range(X.ndim - 1))
    return np.array([X.min(axes), X.max(axes)]) if len(X) else np.empty((0, X.shape[-1]), X.dtype)


class _Summary(NamedTuple):
    sketch: Sketch
    spectrum: Array | None  # the complex sketch of the same rows, if that was asked for

    @classmethod
    def of(cls, sketcher: Sketcher, quantised: bool, *arrays: Array) -> "_Summary":
        def batches() -> Iterator[Array]:
            for X in arrays:
                yield from (sketcher.input.features(X[at]) for at in chunks(len(X), X[:1].size))

        spectra = (complex_sums(sketcher, sketcher.reduce(batch)) for batch in batches())
        return cls(Sketch.of(sketcher, batches()), None if quantised else np.array(sum(spectra)))

    @classmethod
    def chained(cls, parts: "Sequence[_Summary]") -> "_Summary":
        sketches, spectra = zip(*parts, strict=True)
        return cls(Sketch.chained(sketches), None if spectra[0] is None else np.sum(spectra, 0))


class _Options(NamedTuple):
    k: int
    sums: int | None
    far: bool
    quantised: bool
    published: bool  # frequencies as CL-OMPR expects them
    seed: int

    def sketcher(self, survey: _Survey) -> Sketcher:
        input = survey.input()
        dimensions = design.host_dimensions(input)
        unknowns = dimensions * self.k
        sums = self.sums or min(max(512, 4 * unknowns, min(10 * unknowns, 4096)), limits.SUMS)
        # Principal axes take more vectors to find than a scale does.
        count = CALIBRATION_VECTORS * (4 if dimensions < input.n_features else 1)
        features = input.features(survey.sample.rows[:count])
        draw = design.adapted_radii if self.published else design.draw_frequencies
        return design_sketcher(input, features, seed=self.seed, far=self.far, sums=sums, draw=draw)


@dataclass
class _Stream:
    """A growing sketch, calibrated on its first rows and again if later ones outgrow them.

    The rows before that are then stood in for by the survey's sample of them.
    """

    options: _Options
    survey: _Survey
    calibrated: _Survey
    counted: _Summary | None  # None leaves it until it is wanted, while the survey holds every row
    stood_in: int = 0  # rows

    @classmethod
    def of(cls, options: _Options, X: Array) -> Self:
        survey = _Survey.of(X, options.seed)
        summary = _Summary.of(options.sketcher(survey), options.quantised, X)
        return cls(options, survey, survey, summary)

    @classmethod
    def of_partitions(cls, options: _Options, X: Any) -> Self:
        """That of a Dask array. A first pass calibrates on rows from every partition."""
        from dask.delayed import delayed

        def reduced(tasks: list[Any], join: Callable[[Any], Any]) -> Any:
            while len(tasks) > 1:
                starts = range(0, len(tasks), _FAN_IN)
                tasks = [delayed(join)(tasks[at : at + _FAN_IN]) for at in starts]
            return tasks[0].compute()

        blocks = [delayed(_checked)(block) for block in X.to_delayed().ravel()]
        surveys = [delayed(_Survey.of)(rows, [options.seed, at]) for at, rows in enumerate(blocks)]
        if not (survey := reduced(surveys, _Survey.joined)).sample.count:
            raise BitgistError("X has no rows")
        sketcher = delayed(options.sketcher(survey), traverse=False)
        parts = [delayed(_Summary.of)(sketcher, options.quantised, rows) for rows in blocks]
        return cls(options, survey, survey, reduced(parts, _Summary.chained))

    @property
    def summary(self) -> _Summary:
        return self.counted or self._stand_in(self.survey.sample)

    def private(self) -> Self:
        """Without a far list, a copy that holds no row, and so cannot calibrate again."""
        if self.options.far:
            return self
        blank = _Survey.of(self.survey.sample.rows[:0], 0)
        return replace(self, survey=blank, calibrated=blank, counted=self.summary)

    def add(self, X: Array) -> None:
        before = self.survey.sample
        if X.shape[1:] != before.rows.shape[1:]:
            raise BitgistError(f"these rows have shape {X.shape[1:]}, unlike the earlier ones")
        added = _Survey.of(X, [self.options.seed, before.count])
        if before.count:
            self.survey = _Survey.joined([self.survey, added])
            if self.survey.sample.count <= _SAMPLE_ROWS:
                self.counted = None
                return
            if before.count <= _SAMPLE_ROWS or self._outgrown(before):
                self.calibrated, self.stood_in = self.survey, before.count
                self.counted = self._stand_in(before)
        elif added.clips(self.summary.sketch.sketcher.input):
            raise BitgistError(
                "these rows lie far beyond those that were fitted, and with far_list=False no "
                "sample was kept to calibrate again; fit all the rows together"
            )
        more = _Summary.of(self.summary.sketch.sketcher, self.options.quantised, X)
        self.counted = _Summary.chained([self.summary, more])

    def _stand_in(self, sample: Sample) -> _Summary:
        """A sample, repeated to its count and sketched with a new calibration."""
        times, rest = divmod(sample.count, len(sample.rows))
        copies = [sample.rows] * times + [sample.rows[:rest]]
        return _Summary.of(self.options.sketcher(self.survey), self.options.quantised, *copies)

    def _outgrown(self, before: Sample) -> bool:
        input = self.summary.sketch.sketcher.input
        if self.survey.clips(input) and (np.array(self.survey.input().scale) < input.scale).any():
            return True
        if before.keys[CALIBRATION_VECTORS] == self.survey.sample.keys[CALIBRATION_VECTORS]:
            return False  # the rows that would be compared are those of last time
        samples = self.calibrated.sample, self.survey.sample
        old, new = (input.features(each.rows[:CALIBRATION_VECTORS]) for each in samples)
        weights = design.feature_weights(input, old)
        old, new = design.tamed(old * weights), design.tamed(new * weights)
        spread = max(old.var(axis=0).sum(), 1e-3)
        return bool(((new - old.mean(axis=0)) ** 2).sum(axis=1).mean() > _OUTGROWN**2 * spread)
