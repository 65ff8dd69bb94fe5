"""Places boxes and routes arrows, with Graphviz. It is given only sizes, so no user's text reaches it.

Graphviz holds Python's lock while it works, cannot be interrupted, and may abort. So it runs in a process of its own.
"""

from __future__ import annotations

import json
import subprocess
import sys
from functools import lru_cache
from typing import Any

LONGEST_LAYOUT = 25  # seconds
MANY_ARROWS = 400
# With these limits on its search, Graphviz draws more crossings but takes seconds in place of minutes.
HURRIED = "nslimit=1; nslimit1=1; mclimit=0.2; searchsize=10; remincross=false; splines=line;"
POINTS_PER_INCH = 72
GAPS = {"LR": 0.9, "BT": 0.4}  # inches between one rank of boxes and the next


def as_dot(boxes: list[tuple[float, float]], arrows: list[tuple[int, int]], direction: str) -> str:
    lines = [f"rankdir={direction}; nodesep=0.25; ranksep={GAPS[direction]};"]
    lines.append(HURRIED if len(arrows) > MANY_ARROWS else "")
    lines.append('node [shape=box, fixedsize=true, label=""]; edge [arrowsize=0.7];')
    for number, (width, height) in enumerate(boxes):
        lines.append(f"{number} [width={width / POINTS_PER_INCH:.3f}, height={height / POINTS_PER_INCH:.3f}];")
    lines += (f"{tail} -> {head} [id={number}];" for number, (tail, head) in enumerate(arrows))
    return "digraph {\n" + "\n".join(lines) + "\n}"


@lru_cache(maxsize=64)
def laid_out(dot: str) -> bytes:
    """As JSON: the picture's `size`, the centre of each of the `boxes`, and an SVG path for each of the `arrows`."""
    # Without -P, a file in the working folder could be imported in place of a library.
    command = [sys.executable, "-P", __file__]
    return subprocess.run(command, input=dot.encode(), capture_output=True, check=True, timeout=LONGEST_LAYOUT).stdout


def _lay_out(dot: str) -> dict[str, Any]:
    from pygraphviz import AGraph

    graph = AGraph(string=dot)
    graph.layout("dot")
    *_, width, height = map(float, graph.graph_attr["bb"].split(","))

    def point(text: str) -> tuple[float, float]:
        """Graphviz counts upwards, and SVG downwards."""
        x, y = map(float, text.removeprefix("e,").split(","))
        return round(x, 1), round(height - y, 1)

    def path(spline: str) -> str:
        """A spline lists the tip of its arrow first, and then its Bézier points."""
        if not spline:
            return ""
        tip, start, *controls = ("{},{}".format(*point(text)) for text in spline.partition(";")[0].split())
        return f"M{start} C{' '.join(controls)} L{tip}"

    arrows = sorted((int(edge.attr["id"]), path(edge.attr["pos"])) for edge in graph.edges())
    boxes = [point(node.attr["pos"]) for node in sorted(graph.nodes(), key=int)]
    return {"size": (width, height), "boxes": boxes, "arrows": [drawn for _, drawn in arrows]}


if __name__ == "__main__":
    json.dump(_lay_out(sys.stdin.read()), sys.stdout)
