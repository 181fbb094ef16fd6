"""Removes from an outline whatever cannot be finished, so that a model meets no dead end."""

from collections import defaultdict
from dataclasses import replace
from itertools import takewhile

from edge0.text.schema.outline import Array, Form, Node, Object


def prune(nodes: list[list[Form]]) -> list[list[Form]]:
    """A node that no finite value fits is left with no forms."""
    users: defaultdict[Node, set[Node]] = defaultdict(set)
    for node, forms in enumerate(nodes):
        for member in (member for form in forms for member in _members(form)):
            users[member].add(node)
    alive: set[Node] = set()
    candidates = set(range(len(nodes)))
    while candidates:
        found = set()
        for node in sorted(candidates - alive, reverse=True):  # members mostly follow their users
            if any(_trim(form, alive) for form in nodes[node]):
                alive.add(node)
                found.add(node)
        candidates = {user for node in found for user in users[node]}
    return [[kept for form in forms if (kept := _trim(form, alive))] for forms in nodes]


def dead_end(nodes: list[list[Form]], pruned: list[list[Form]], start: Node) -> list[Node]:
    """The way from a node that nothing fits, through members that it needs, to the cause."""
    path = dict.fromkeys([start])
    while True:
        needed = (node for form in nodes[next(reversed(path))] for node in _needed(form))
        cause = next((node for node in needed if not pruned[node] and node not in path), None)
        if cause is None:
            return list(path)
        path[cause] = None


def _members(form: Form) -> list[Node]:
    if isinstance(form, Array):
        return [*form.first, *([] if form.rest is None else [form.rest])]
    if isinstance(form, Object):
        return [*form.members.values(), *(node for pair in form.others for node in pair)]
    return []


def _needed(form: Form) -> list[Node]:
    if isinstance(form, Object):
        return [node for key, node in form.members.items() if key in form.required]
    return _members(form)[: form.least] if isinstance(form, Array) else []


def _trim(form: Form, alive: set[Node]) -> Form | None:
    if isinstance(form, Array):
        return _trim_array(form, alive)
    return _trim_object(form, alive) if isinstance(form, Object) else form


def _trim_array(form: Array, alive: set[Node]) -> Array | None:
    first = tuple(takewhile(alive.__contains__, form.first[: form.most]))
    goes_on = first == form.first and form.rest in alive and form.most != len(first)
    most = form.most if goes_on else len(first)
    if most is not None and form.least > most:
        return None
    return replace(form, first=first, rest=form.rest if goes_on else None, most=most)


def _trim_object(form: Object, alive: set[Node]) -> Object | None:
    members = {key: node for key, node in form.members.items() if node in alive}
    others = tuple(pair for pair in form.others if alive.issuperset(pair))
    if not form.required <= members.keys() or (form.least > len(members) and not others):
        return None
    if form.most is not None and max(form.least, len(form.required)) > form.most:
        return None
    banned = frozenset(form.members.keys() - members.keys())
    return replace(form, members=members, others=others, banned=banned)
