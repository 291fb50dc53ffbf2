"""Sketches and tallies add exactly, and no window counts twice."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import made_up
from bitgist import BitgistError
from bitgist._core.merging import Provenance, merge
from bitgist._core.sketch import Sketch, Sums
from made_up import blobs, sketch_of, snapshot, tally_of

X = blobs(3, 4, rows=600)
WHOLE = sketch_of(X, 64)
SKETCHER = WHOLE.sketcher
YEAR = 100 * 86400 * 366  # windows


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.sets(st.integers(1, len(X) - 1), max_size=6), st.randoms(use_true_random=False))
def test_any_cut_in_any_order_and_grouping_gives_the_whole(cuts, random):
    parts = [Sketch.of(SKETCHER, [part]) for part in np.split(X, sorted(cuts))]
    at_once = merge(parts)[0]
    random.shuffle(parts)
    while len(parts) > 1:
        pair = merge([parts.pop(), parts.pop()])[0]
        parts.insert(random.randint(0, len(parts)), Sketch.from_bytes(pair.to_bytes()))
    assert at_once.sums == WHOLE.sums
    assert parts[0].to_bytes() == at_once.to_bytes()


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.sampled_from([3, 300, 32768]), st.integers(1, 30))
def test_the_fast_count_is_the_sum_of_the_bits(seed, size, shift):
    reduced = np.random.default_rng(seed).integers(-size, size, (300, 4)).astype(np.int16)
    dithers = SKETCHER.dithers % min(2 << shift, 65535)
    sketcher = replace(SKETCHER, shift=shift, dithers=dithers)
    assert np.array_equal(sketcher.count(reduced), sketcher.bits(reduced).sum(axis=0))


def test_repeated_and_earlier_snapshots_count_once_with_a_note():
    early, late = snapshot(SKETCHER, X[:100], "a"), snapshot(SKETCHER, X[:400], "a")
    other = snapshot(SKETCHER, X[400:], "b")
    merged, notes = merge([late, early, other, late], ["late", "early", "other", "again"])
    assert merged.sums == WHOLE.sums
    assert len(notes) == 2 and "early is part of a later snapshot" in "".join(notes)


def test_subtracting_a_snapshot_gives_the_interval():
    early, late = snapshot(SKETCHER, X[:100], "a"), snapshot(SKETCHER, X, "a")
    between, expected = (late - early).sums, Sums.of(SKETCHER, X[100:])
    for field in ("windows", "counts", "totals", "squares"):
        assert np.array_equal(getattr(between, field), getattr(expected, field))
    assert merge([late - early, early])[0].to_bytes() == late.to_bytes()
    with pytest.raises(BitgistError, match="earlier snapshot"):
        early - late


def test_what_cannot_be_added_is_refused():
    a, b, c = (snapshot(SKETCHER, X[n::3], str(n)) for n in range(3))
    with pytest.raises(BitgistError, match="share some of their windows"):
        merge([merge([a, b])[0], merge([b, c])[0]])
    with pytest.raises(BitgistError, match="encoder"):
        merge([a, sketch_of(X, 32)])


def test_ten_thousand_boards_at_the_limit_for_a_year_do_not_overflow():
    one = Sums.of(SKETCHER, np.full((1, 4), -32768, np.int16))
    scaled = {name: getattr(one, name) * YEAR for name in ("counts", "totals", "squares")}
    year = replace(one, windows=YEAR, **scaled)
    assert YEAR < 2**32 and year.squares.max() < 2**64  # a board's counters
    boards = [Sketch(SKETCHER, year, Provenance.of(b"%16d" % n, YEAR)) for n in range(10_000)]
    fleet = Sketch.from_bytes(merge(boards)[0].to_bytes()).sums
    assert fleet.windows == fleet.counts.max() == 10_000 * YEAR
    assert (fleet.mean == -32768).all() and not fleet.variance.any()


def test_tallies_add_label_by_label_in_any_order():
    encoder = made_up.encoder()
    codes = encoder.encode(made_up.SMALL.extract(made_up.windows()))
    cuts = [("wave", codes[:9]), ("idle", codes[9:20]), ("wave", codes[20:]), ("idle", codes[9:20])]
    parts = [tally_of(encoder, *cut) for cut in cuts]
    merged, notes = merge(parts)
    assert merged.labels == ("idle", "wave") and len(notes) == 1
    assert np.array_equal(merged.counts.sum(axis=0), tally_of(encoder, "all", codes).counts[0])
    assert merge(parts[::-1])[0].to_bytes() == merged.to_bytes()
