"""Finds the recursions among relations."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence


def components(graph: Mapping[str, Sequence[str]]) -> Iterator[list[str]]:
    """Tarjan's strongly connected components, each after those that it points to. Iterative, as programs run deep."""
    order = {name: position for position, name in enumerate(graph)}
    index: dict[str, int] = {}
    low: dict[str, int] = {}  # holds only the nodes that are on the stack
    stack: list[str] = []
    for root in graph:
        path = [] if root in index else [(root, iter(graph[root]))]
        while path:
            node, successors = path[-1]
            if node not in index:
                index[node] = low[node] = len(index)
                stack.append(node)
            unseen = next((successor for successor in successors if successor not in index), None)
            if unseen is not None:
                path.append((unseen, iter(graph[unseen])))
                continue
            path.pop()
            low[node] = min([low[node], *(low[successor] for successor in graph[node] if successor in low)])
            if low[node] == index[node]:
                component = [stack.pop()]
                while component[-1] != node:
                    component.append(stack.pop())
                for member in component:
                    del low[member]
                yield sorted(component, key=order.__getitem__)
