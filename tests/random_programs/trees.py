"""A program as a tree of text, which can be printed and shrunk without knowing what it means.

The generator builds plain strings, in which `marked` brackets each part that may be removed or
replaced. An expression's kind is its type, so parts of one kind can stand in for each other.
"""

import re
from typing import NamedTuple

BLOCK, STATEMENT, ITEM = "block", "statement", "item"
_MARKS = re.compile("(⟦[^¦]*¦|⟧)")


class Node(NamedTuple):
    kind: str
    parts: tuple  # Text and Nodes.

    @property
    def children(self):
        return [part for part in self.parts if isinstance(part, Node)]

    def descendants(self):
        for child in self.children:
            yield child
            yield from child.descendants()


def marked(kind, text):
    return f"⟦{kind}¦{text}⟧"


def block(*statements):
    """Goes right after a colon. What follows it starts a new line."""
    return marked(BLOCK, "".join(marked(STATEMENT, text) for text in statements))


def items(*texts):
    """The inside of a list, from which any item may go."""
    return "".join(marked(ITEM, f"{text}, ") for text in texts)


def parse(text):
    stack = [("program", [])]
    for token in filter(None, _MARKS.split(text)):
        if token == "⟧":
            kind, parts = stack.pop()
            stack[-1][1].append(Node(kind, tuple(parts)))
        elif token.startswith("⟦"):
            stack.append((token[1:-1], []))
        else:
            stack[-1][1].append(token)
    return Node("program", tuple(stack[0][1]))


def render(node):
    if node.kind == BLOCK:
        lines = "\n".join(map(render, node.parts)).splitlines() or ["pass"]
        return "".join(f"\n    {line}" for line in lines if line) + "\n"
    return "".join(part if isinstance(part, str) else render(part) for part in node.parts)
