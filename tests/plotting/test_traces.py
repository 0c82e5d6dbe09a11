import numpy as np
from locogym_plots.traces import MAX_POINTS, Trace, mean_over_seeds


def trace(steps, values):
    return Trace.of(np.array(steps, np.int64), steps, np.array(values, float))


def test_nodes_are_averaged_and_what_is_not_finite_is_dropped():
    cleaned = trace([1, 2, 3, 1, 2, 3], [1, 2, np.nan, 3, np.inf, np.nan])
    assert (cleaned.step.tolist(), cleaned.y.tolist()) == ([1, 2], [2, 2])


def test_seeds_are_interpolated_but_never_extended():
    mean = mean_over_seeds([trace([0, 10], [4, 2]), trace([0, 5, 10, 15], [6, 5, 4, 1]), trace([], [])])
    assert mean.y.tolist() == [5, 4, 3, 1]
    assert (mean.low.tolist(), mean.high.tolist()) == ([4, 3, 2, 1], [6, 5, 4, 1])


def test_thinning_keeps_the_ends_and_the_shape():
    for count in (MAX_POINTS + 1, 100_000):
        steps = np.arange(1, count + 1)
        thin = trace(steps, 2 * steps).thinned()
        assert len(thin) == MAX_POINTS
        assert (thin.x[0], thin.x[-1]) == (1, count)
        assert (np.diff(thin.x) > 0).all()
        np.testing.assert_allclose(thin.y, 2 * thin.x)
