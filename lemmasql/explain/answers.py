"""The answers that users get: a proof or a diagnosis, with the formats in which it can be shown."""

from __future__ import annotations

from typing import Any

from lemmasql.explain.formats import data, dot, page, tree
from lemmasql.explain.misses import Diagnosis
from lemmasql.explain.steps import Step


class Proof(Step):
    def text(self, full: bool = False, paint: tree.Paint = tree.plain) -> str:
        """The tree that `why` prints. Unless `full`, the middle of a very long chain is left out."""
        return tree.proof_tree(self, full, paint)

    def data(self) -> dict[str, Any]:
        """What `json.dumps` takes. Steps refer to each other by number, so no depth is too great."""
        return data.proof_data(self)

    def outline(self) -> list[dict[str, Any]]:
        """The lines of the whole tree as data, for a program that draws them."""
        return data.proof_outline(self)

    def dot(self) -> str:
        return dot.proof_dot(self)

    def html(self) -> str:
        """A page that needs no other file."""
        return page.proof_page(self)

    def _repr_html_(self) -> str:
        return page.proof_fragment(self)

    def __str__(self) -> str:
        return self.text()

    def __repr__(self) -> str:
        return f"<Proof of {self.fact}>"


class WhyNot(Diagnosis):
    def text(self, paint: tree.Paint = tree.plain) -> str:
        return tree.why_not_tree(self, paint)

    def data(self) -> dict[str, Any]:
        """What `json.dumps` takes."""
        return data.why_not_data(self)

    def outline(self) -> list[dict[str, Any]]:
        """The lines of the tree as data, for a program that draws them."""
        return data.why_not_outline(self)

    def html(self) -> str:
        return page.why_not_page(self)

    def _repr_html_(self) -> str:
        return page.why_not_fragment(self)

    def __str__(self) -> str:
        return self.text()

    def __repr__(self) -> str:
        return f"<WhyNot {self.fact}: {'holds' if self.holds else 'does not hold'}>"
