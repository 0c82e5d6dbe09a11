"""Writes names beside points without covering other names, points or lines."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from . import lettering
from .records import Floats

Point = tuple[float, float]

# In points.
_SIZE = 7.5
_MARKER_RADIUS = 4.5
_CLEARANCE = 1.2
_DISTANCES = (7, 14, 22, 32, 44, 58, 76, 98, 124)
# In degrees, from the most natural place for a name to the least.
_ANGLES = (0, 180, 45, 135, -45, -135, 90, -90, 22, 158, -22, -158, 68, 112, -68, -112)
# What a place costs, besides its distance, for each thing that the name or its leader covers.
_OUTSIDE, _NAME_OR_POINT, _LINE, _CROSSED_NAME, _CROSSED_POINT = 1e6, 1e4, 1e3, 1e3, 20


def label_points(
    axes: Axes,
    points: Sequence[Point],
    texts: Sequence[tuple[str, str]],
    lines: Sequence[tuple[Point, Point]] = (),
) -> None:
    """Names the first points. `texts` are (text, colour), and `lines` the segments to keep clear of.

    Call once the limits are final. Earlier points get the nearer places; a far one gets a leader.
    """
    scale = axes.figure.dpi / 72
    to_data = axes.transData.inverted().transform
    centres = axes.transData.transform(points)
    markers = np.stack([centres - _MARKER_RADIUS * scale, centres + _MARKER_RADIUS * scale], 1)
    segments = axes.transData.transform(np.reshape(lines, (-1, 2))).reshape(-1, 2, 2)
    names = np.empty((0, 2, 2))
    frame = axes.bbox.get_points()
    padding = np.array([[-1], [1]]) * _CLEARANCE * scale
    for point, centre, (text, colour) in zip(points, centres, texts, strict=False):
        label = axes.text(0, 0, text, size=_SIZE, color=colour, ha="center", va="center", zorder=5)
        size = np.array(label.get_window_extent().size)
        size[0] += _SIZE * scale * lettering.current().spare_ems(text)
        distances, boxes = _places(centre, size, scale)
        leaders = np.stack(
            [np.broadcast_to(centre, (len(boxes), 2)), centre.clip(boxes[:, 0], boxes[:, 1])], 1
        )
        cost = (
            distances
            + _OUTSIDE * ((boxes[:, 0] < frame[0]) | (boxes[:, 1] > frame[1])).any(1)
            + _NAME_OR_POINT * _overlaps(boxes, np.concatenate([markers, names])).sum(1)
            + _LINE * _crossings(segments, boxes + padding).sum(0)
            + _CROSSED_NAME * _crossings(leaders, names).sum(1)
            + _CROSSED_POINT * _crossings(leaders, markers).sum(1)
        )
        best = int(cost.argmin())
        names = np.concatenate([names, [boxes[best] + padding]])
        label.set_position(tuple(to_data(boxes[best].mean(axis=0))))
        if distances[best] > _DISTANCES[0]:
            start, end = leaders[best]
            end = end + (start - end) * _CLEARANCE / distances[best]
            segments = np.concatenate([segments, [[start, end]]])
            axes.plot(*zip(point, to_data(end), strict=True), color=colour, linewidth=0.5, alpha=0.6)


def _places(centre: Floats, size: Floats, scale: float) -> tuple[Floats, Floats]:
    """Each place's distance, and its box. A box is [[left, bottom], [right, top]]."""
    angles = np.radians(_ANGLES)
    directions = np.tile(np.column_stack([np.cos(angles), np.sin(angles)]).round(6), (len(_DISTANCES), 1))
    distances = np.repeat(np.array(_DISTANCES, np.float64), len(angles))
    middles = centre + directions * distances[:, None] * scale + np.sign(directions) * size / 2
    return distances, np.stack([middles - size / 2, middles + size / 2], 1)


def _overlaps(boxes: Floats, others: Floats) -> Floats:
    """1 where a box (by row) overlaps another (by column)."""
    apart = (boxes[:, None, 1] < others[None, :, 0]) | (boxes[:, None, 0] > others[None, :, 1])
    return np.where(apart.any(2), 0.0, 1.0)


def _crossings(segments: Floats, boxes: Floats) -> Floats:
    """1 where a segment (by row) passes through a box (by column)."""
    start = segments[:, None, None, 0]
    run = segments[:, None, None, 1] - start
    # How far along the segment it meets each side of the box.
    shares = (boxes[None] - start) / np.where(run == 0, 1e-9, run)
    enters, leaves = shares.min(2).max(2), shares.max(2).min(2)
    return np.where(np.maximum(enters, 0) <= np.minimum(leaves, 1), 1.0, 0.0)
