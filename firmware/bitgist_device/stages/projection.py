"""Features to the space that is sketched."""

from bitgist_device.hints import CentroidsView, FrontEnd, Job, SketcherView, array
from bitgist_device.samples import zeros


def reduce(
    front: "FrontEnd", view: "SketcherView | CentroidsView", steps: "list[Job]"
) -> "array[int]":
    """Append the steps that project the features, if any, and return where the result is."""
    projection = view.projection
    if not projection:
        return front.features
    values, count = front.features, view.input.features
    if max(projection.pre):
        values = zeros("h", count)
        steps.append(("scale_down", front.features, count, projection.pre, values))
    reduced = zeros("h", view.dimensions)
    matrix = (projection.rows, view.dimensions, projection.bias, projection.post)
    steps.append(("project", values, count) + matrix + (reduced,))
    return reduced
