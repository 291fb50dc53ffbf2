"""Sketching a Dask array or dataframe: each partition where it lies, then a tree of merges."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils import check_array

from bitgist._errors import BitgistError
from bitgist._learn.arrays import Array
from bitgist._learn.clustering.stream import SAMPLE_ROWS, Recipe, Stream, Summary, Survey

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


def summarise(X: Any, recipe: Recipe) -> Stream:
    """In two passes, so that the encoder is calibrated on rows from every partition."""
    from dask.delayed import delayed

    blocks = [delayed(_rows)(block) for block in as_array(X).to_delayed().ravel()]
    surveys = [delayed(_survey)(block, recipe.seed, index) for index, block in enumerate(blocks)]
    survey = _reduced(surveys, _joined).compute()
    if survey is None:
        raise BitgistError("X has no rows")
    sketcher = delayed(recipe.design(survey), traverse=False)
    parts = [delayed(Summary.of)(sketcher, block, recipe.quantised) for block in blocks]
    summary = _reduced(parts, Summary.chained).compute()
    return Stream(recipe, survey, summary if survey.rows > SAMPLE_ROWS else None)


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
