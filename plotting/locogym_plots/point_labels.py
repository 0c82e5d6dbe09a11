"""Writes names beside points without covering other names or points."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

# In points.
_MARKER_RADIUS = 4.5
_DISTANCES = (6, 14, 24, 36, 50, 68)
_DIRECTIONS = ((1, 0), (-1, 0), (0, 1), (0, -1), (0.7, 0.7), (-0.7, 0.7), (0.7, -0.7), (-0.7, -0.7))


def label_points(axes: Axes, points: Sequence[tuple[float, float]], texts: Sequence[tuple[str, str]]) -> None:
    """`texts` are (text, colour). Call once the limits are final. Earlier points get the nearer places."""
    scale = axes.figure.dpi / 72
    centres = axes.transData.transform(points)
    taken = [Bbox([centre, centre]).padded(_MARKER_RADIUS * scale) for centre in centres]
    for point, centre, (text, colour) in zip(points, centres, texts, strict=True):
        label = axes.text(0, 0, text, size=7.5, color=colour, ha="center", va="center", zorder=5)
        size = label.get_window_extent().size
        places = list(_places(centre, size, scale))
        distance, box = min(places, key=lambda place: _clashes(place[1], taken, axes.bbox))
        taken.append(box.padded(scale))
        to_data = axes.transData.inverted().transform
        label.set_position(tuple(to_data(box.get_points().mean(axis=0))))
        if distance > _DISTANCES[0]:
            nearest = to_data(np.clip(centre, box.min, box.max))
            axes.plot(*zip(point, nearest, strict=True), color=colour, linewidth=0.5, alpha=0.6)


def _places(centre: Sequence[float], size: Sequence[float], scale: float) -> Iterator[tuple[int, Bbox]]:
    half = np.array(size) / 2
    for distance in _DISTANCES:
        for direction in np.array(_DIRECTIONS):
            middle = np.array(centre) + direction * distance * scale + np.sign(direction) * half
            yield distance, Bbox([middle - half, middle + half])


def _clashes(box: Bbox, taken: Sequence[Bbox], frame: Bbox) -> int:
    is_inside = frame.contains(*box.min) and frame.contains(*box.max)
    return box.count_overlaps(taken) + (0 if is_inside else len(taken))
