"""Puts the value of each of the firmware's constants in the place of its name.

A constant otherwise costs a board a look-up at each use, and heap for ever: its name, its place in
every module that imports it, and perhaps a whole module that holds nothing else.
"""

import ast
from collections import Counter
from collections.abc import Iterable

_LONGEST = 120  # characters of a value that is worth repeating
_FOLDABLE = (ast.Constant, ast.Tuple, ast.BinOp, ast.UnaryOp, ast.operator, ast.unaryop, ast.Load)


def inlined(sources: dict[str, str], untouched: set[str]) -> dict[str, str]:
    """Sources by module name. Those in `untouched` stay as they are, and keep what they import."""
    trees = {name: ast.parse(text) for name, text in sources.items()}
    named = {name: _names(tree) for name, tree in trees.items()}
    changed = {n.attr for n in _all(trees.values()) if isinstance(n, ast.Attribute) and _is_set(n)}
    found: dict[str, dict[str, str]] = {}

    def constants(module: str) -> dict[str, str]:
        """Inline a module's own and imported constants, and return their values' source text."""
        if module in found or module not in trees:
            return found.get(module, {})
        known = found[module] = {}
        for node in ast.walk(tree := trees[module]):
            if isinstance(node, ast.ImportFrom) and node.module:
                for alias in node.names:
                    name = alias.asname or alias.name
                    if not alias.name.isupper():
                        members = constants(f"{node.module}.{alias.name}")
                        known |= {f"{name}.{member}": members[member] for member in members}
                    elif value := constants(node.module).get(alias.name):
                        known[name] = value
        stores = Counter(n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and _is_set(n))
        for statement in tree.body:
            match _Inliner(known).visit(statement):
                case ast.Assign(targets=[ast.Name(id=name)], value=expression):
                    steady = name.isupper() and stores[name] == 1 and name not in changed
                    if steady and (value := _folded(expression)):
                        known[name] = value
        _Inliner(known).visit(tree)  # functions may stand before the constants that they use
        return known

    known = {name: set(constants(name)) for name in sources if name not in untouched}
    kept = [ast.parse(sources[name]) for name in untouched]
    wanted = {node.name for node in _all(kept) if isinstance(node, ast.alias)}
    for node in _all([*kept, *map(trees.__getitem__, known)]):
        match node:  # either may reach a constant of a module that was loaded by its name
            case ast.Attribute(attr=word) | ast.Constant(value=str(word)):
                wanted.add(word)
    for name in known:
        spent_modules = named[name] - _names(trees[name]) - known[name]
        _Remover(spent_modules | (known[name] - wanted)).visit(trees[name])
    return sources | {name: ast.unparse(trees[name]) for name in known}


class _Inliner(ast.NodeTransformer):
    def __init__(self, known: dict[str, str]) -> None:
        self._known = known

    def visit(self, node: ast.AST) -> ast.AST:
        match node:
            case ast.Name(id=name, ctx=ast.Load()) if name in self._known:
                return ast.parse(self._known[name], mode="eval").body
            case ast.Attribute(ast.Name(id=module), name) if f"{module}.{name}" in self._known:
                return ast.parse(self._known[f"{module}.{name}"], mode="eval").body
        return self.generic_visit(node)


class _Remover(ast.NodeTransformer):
    def __init__(self, names: set[str]) -> None:
        self._names = names

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        match node:  # `unparse` alone writes `a, b = (c, d)`, for which MicroPython allocates
            case ast.Assign(targets=[ast.Tuple()], value=ast.Tuple(elts=[_, _, *_])):
                node.value = ast.Name(ast.unparse(node.value)[1:-1])
        return ast.Pass() if ast.unparse(node.targets[0]) in self._names else node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.stmt:
        node.names = [each for each in node.names if (each.asname or each.name) not in self._names]
        return node if node.names else ast.Pass()


def _folded(expression: ast.expr) -> str | None:
    """Only what is exact and cannot change: integers, text, bytes, and tuples of them."""
    for node in ast.walk(expression):
        inexact = isinstance(node, ast.Constant) and type(node.value) not in (int, str, bytes)
        if inexact or isinstance(node, ast.Div) or not isinstance(node, _FOLDABLE):
            return None
    value = repr(eval(ast.unparse(expression), {}))
    return value if len(value) <= _LONGEST else None


def _all(trees: Iterable[ast.AST]) -> list[ast.AST]:
    return [node for tree in trees for node in ast.walk(tree)]


def _names(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


def _is_set(node: ast.Name | ast.Attribute) -> bool:
    return not isinstance(node.ctx, ast.Load)
