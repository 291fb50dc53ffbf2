"""`TupleClassifier`: the board's classifier as a scikit-learn estimator."""

from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from bitgist._classify.examples import Examples, softmax
from bitgist._classify.paper import PaperOptions
from bitgist._classify.sound_repeats import windows_of
from bitgist._classify.steady import train
from bitgist._core.arrays import Array
from bitgist._core.front_ends import named
from bitgist._core.input import Input
from bitgist._core.model import Verdicts
from bitgist._errors import BitgistError

_FRONT_ENDS = ("summary", "motion", "sound", "vibration")
_FEATURES = ("vector", *_FRONT_ENDS)
_NOMINAL_HZ = 1000


class TupleClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier of tuples of single bits, which predicts from the integers a board computes.

    X holds vectors or windows of a sensor's samples, as integers or floats.

    Parameters
    ----------
    budget : int or None, default=32768
        The most bytes that the model may take, everything counted. None sets no limit.
    method : {"softmax", "counts", "paper"}, default="softmax"
        "softmax" fits all entries together, and is the most accurate. "counts" gives what tallies
        would. "paper" is the method of Needell, Saab and Woolf.
    features : {"vector", "summary", "motion", "sound", "vibration"} or None, default=None
        None takes a 2-D X as vectors, and lets validation choose tables, ladders or the two joined.
        "vector" keeps to tables, which is all that the smallest boards run. The others say what is
        made of a window: statistics for tables, frames for ladders, mel bands of clips at 16 kHz,
        or a spectrum. With one of those, each row of a 2-D X is a series.
    random_state : int, RandomState instance or None, default=0
        Draws the bits, the varied examples and the folds. An int gives the same model each time.
    n_bits : int or None, default=None
        The number of hyperplanes, m, of the method "paper". None chooses what fits the budget,
        or 200 if there is none.
    n_layers : int or None, default=None
        The longest tuple, L, of the method "paper". None chooses what fits the budget, or 20 if
        there is none.
    dither : bool, default=False
        Whether the hyperplanes of the method "paper" are moved off the origin, into the data.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    model_ : object
        What `Board.deploy` takes. Its `to_bytes()` is what the board stores.
    held_out_accuracy_ : float or None
        The accuracy that validation measured during `fit`, or None if there were too few rows.
    n_features_in_ : int
        The length of X's second axis.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of X's columns. It exists only if they were all strings.
    """

    def __init__(
        self,
        budget: int | None = 32768,
        *,
        method: str = "softmax",
        features: str | None = None,
        random_state: Any = 0,
        n_bits: int | None = None,
        n_layers: int | None = None,
        dither: bool = False,
    ) -> None:
        self.budget = budget
        self.method = method
        self.features = features
        self.random_state = random_state
        self.n_bits = n_bits
        self.n_layers = n_layers
        self.dither = dither

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Choose a variant on held-out rows, fit it to all of them, and return the classifier.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, n_times, n_channels)
            Vectors, or windows of samples.
        y : array-like of shape (n_samples,)
            Each row's label. There must be at least two classes.
        groups : array-like of shape (n_samples,), default=None
            Each row's take or person. Rows of one group are held out together, so give this
            whenever windows overlap.
        """
        if self.budget is not None and not isinstance(self.budget, Integral):
            raise BitgistError(f"budget is {self.budget!r}; give a whole number of bytes, or None")
        if self.features not in (None, *_FEATURES):
            raise BitgistError(f"features is {self.features!r}; give None or one of {_FEATURES}")
        X, y = validate_data(self, X, y, allow_nd=True)
        front_end = self.features if self.features in _FRONT_ENDS else None
        if X.ndim > (2 if self.features and not front_end else 3):
            raise BitgistError(
                f"X has shape {X.shape}; give (samples, features) or (windows, time, channels)"
            )
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        columns = tuple(getattr(self, "feature_names_in_", ()))
        input = _fitted_input(X, front_end, columns)
        windows = windows_of(input, X)
        names, takes = tuple(map(str, classes)), _takes(labels, groups)
        examples = Examples(input, names, labels, *takes, input.extract(windows))
        training = train(
            replace(examples, samples=windows.__getitem__),
            features=self.features,
            method=self.method,
            budget=self.budget,
            seed=int(check_random_state(self.random_state).randint(2**31)),
            paper=PaperOptions(self.n_bits, self.n_layers, self.dither),
        )
        self.classes_ = classes
        self.model_ = replace(training.model, values=classes, columns=columns)
        self.held_out_accuracy_ = training.accuracy
        return self

    def predict(self, X: Any) -> Array:
        """The label that a board gives each row, however poorly it fits; see `predict_unknown`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, n_times, n_channels)
            The rows to judge, shaped as they were for `fit`.
        """
        labels = self._judge(X).labels
        return np.asarray(self.classes_[labels])

    def predict_proba(self, X: Any) -> Array:
        """Each row's probability of each of `classes_`, scaled to suit the held-out rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, n_times, n_channels)
            The rows to judge, shaped as they were for `fit`.
        """
        return softmax(self._judge(X).scores * self.model_.temperature)

    def predict_unknown(self, X: Any) -> Array:
        """For each row, whether a board says "unknown", since it resembles no taught class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, n_times, n_channels)
            The rows to judge, shaped as they were for `fit`.
        """
        return self._judge(X).unknown

    def predict_confidence(self, X: Any) -> Array:
        """The board's confidence in each row's label, from 0 to 1 in steps of 0.01.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, n_times, n_channels)
            The rows to judge, shaped as they were for `fit`.
        """
        return self._judge(X).confidence / 100

    def _judge(self, X: Any) -> Verdicts:
        check_is_fitted(self, "model_")
        X = validate_data(self, X, allow_nd=True, reset=False)
        input = self.model_.input
        return self.model_.judge_observed(input.observe(windows_of(input, X)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.classifier_tags.poor_score = self.method == "paper"  # in a budget, it is
        return tags


def _fitted_input(X: Array, features: str | None, columns: tuple[str, ...]) -> Input:
    if named(features).hears:  # a clip's length is no window
        return Input.fit(np.concatenate(np.atleast_3d(X)), features=features)
    if named(features).spectral:  # an array has no rate, and bands need one only in proportion
        suited = Input.fit(np.atleast_3d(X), rate_hz=_NOMINAL_HZ, features=features)
        return replace(suited, rate_hz=None)
    if X.ndim == 2 and features:  # each row is a series
        return Input.fit(X[:, :, None], features=features)
    return Input.fit(X, names=columns, features=features)


def _takes(labels: Array, groups: Any) -> tuple[Array, Array | None]:
    """Each row's take, and each take's group. A take is the rows of one group with one label."""
    if groups is None:
        return np.arange(len(labels)), None
    if np.shape(groups) != labels.shape:
        raise BitgistError(f"groups has shape {np.shape(groups)}; give one for each row of X")
    classes = labels.max() + 1
    group = np.unique(np.asarray(groups), return_inverse=True)[1]
    pairs, takes = np.unique(group * classes + labels, return_inverse=True)
    return takes, pairs // classes
