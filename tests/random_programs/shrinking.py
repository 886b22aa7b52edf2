"""Makes a failing program smaller, for as long as it fails in the same way."""

from random_programs.trees import BLOCK, ITEM, STATEMENT, Node


def _stand_ins(node, names):
    """Lists of nodes that could take this one's place."""
    if node.kind in (STATEMENT, ITEM):
        yield []
        yield from (inner.children for inner in node.children if inner.kind == BLOCK)
    elif node.kind != BLOCK:
        yield from ([inner] for inner in node.descendants() if inner.kind == node.kind)
        yield from ([Node(node.kind, (name,))] for name in names.get(node.kind, ())[:2])


def _variants(node, names):
    """Trees with one change each, the outer ones first."""

    def replaced(place, parts):
        return node._replace(parts=(*node.parts[:place], *parts, *node.parts[place + 1 :]))

    children = [(place, part) for place, part in enumerate(node.parts) if isinstance(part, Node)]
    for place, child in children:
        yield from (replaced(place, parts) for parts in _stand_ins(child, names))
    for place, child in children:
        yield from (replaced(place, [variant]) for variant in _variants(child, names))


def _candidates(program):
    names = {}
    for item in program.inputs:
        names.setdefault(item.kind, []).append(item.name)
    for call in program.calls if len(program.calls) > 1 else ():
        yield program._replace(calls=tuple(other for other in program.calls if other != call))
    for tree in _variants(program.tree, names):
        yield program._replace(tree=tree)


def shrink(program, verdict, check, most_checks=400):
    """The smallest program found whose verdict is of the same kind, and that verdict."""
    tried, size, has_shrunk = set(), len(program.source), True
    while has_shrunk:
        has_shrunk, place = False, 0
        candidates = list(_candidates(program))
        while place < len(candidates) and len(tried) < most_checks:
            source = candidates[place].source
            if len(source) < size and source not in tried:
                tried.add(source)
                if (found := check(source)).kind == verdict.kind:
                    program, verdict, size, has_shrunk = candidates[place], found, len(source), True
                    candidates = list(_candidates(program))
                    continue
            place += 1
    return program, verdict
