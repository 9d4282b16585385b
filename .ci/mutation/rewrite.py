"""Puts all of a file's mutants into its source, each behind a run-time switch.

cargo-mutants replaces text, so a new operator can regroup its neighbours. To mean the same, each
mutant is a copy of the whole chain of operators with that text replaced.
"""

import hashlib
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import tree_sitter_rust
from tree_sitter import Language, Node, Parser

PARSER = Parser(Language(tree_sitter_rust.language()))
LOGICAL = ("&&", "||")


@dataclass
class Mutant:
    number: int
    # Without a line number, so that it outlasts changes elsewhere in the file.
    name: str
    file: str
    line: int
    function: str
    genre: str
    start: int
    end: int
    replacement: str
    # Of the function's text. A verdict stands for as long as this does.
    digest: str = ""
    # Where it would take effect. Empty if it cannot compile.
    probe: str = ""


@dataclass
class Probes:
    """Numbers the places whose execution is recorded. A name starts with its file and function."""

    names: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)

    def add(self, function: str) -> int:
        self.counts[function] += 1
        self.names.append(f"{function}@{self.counts[function]}")
        return len(self.names) - 1


def read_mutants(listed: list[dict[str, Any]], sources: dict[str, bytes]) -> list[Mutant]:
    def offset(file: str, place: dict[str, int]) -> int:
        *before, line = sources[file].split(b"\n")[: place["line"]]
        return sum(len(text) + 1 for text in before) + len(
            line.decode()[: place["column"] - 1].encode()
        )

    mutants, seen = [], Counter[str]()
    for number, entry in enumerate(listed, 1):
        file, span = entry["file"], entry["span"]
        name = re.sub(r":\d+:\d+:", ":", entry["name"], count=1)
        seen[name] += 1
        name += f" #{seen[name]}" if seen[name] > 1 else ""
        function = f"{file} {(entry['function'] or {}).get('function_name', '')}"
        start, end = offset(file, span["start"]), offset(file, span["end"])
        line, genre = span["start"]["line"], entry["genre"]
        mutants.append(
            Mutant(number, name, file, line, function, genre, start, end, entry["replacement"])
        )
    return mutants


def enclosing(node: Node, *kinds: str) -> Node:
    while node.type not in kinds:
        assert node.parent, f"nothing of {kinds} is around this mutant"
        node = node.parent
    return node


def child(node: Node, name: str) -> Node:
    found = node.child_by_field_name(name)
    assert found, f"a {node.type} without a {name}"
    return found


def is_logical(node: Node | None) -> bool:
    return (
        node is not None
        and node.type == "binary_expression"
        and child(node, "operator").type in LOGICAL
    )


class Rewrite:
    """One file. Each mutant's code is marked `/*<N*/ … /*N>*/`, to trace errors to it."""

    def __init__(self, source: bytes, mutants: list[Mutant], probes: Probes) -> None:
        self.source, self.probes = source, probes
        self.root = PARSER.parse(source).root_node
        self.sites: dict[Node, list[Mutant]] = defaultdict(list)
        self.constants: set[str] = set()
        self.unviable: set[str] = set()
        self.function = ""
        for mutant in mutants:
            node = self.root.descendant_for_byte_range(mutant.start, mutant.end)
            assert node
            item = enclosing(node, "function_item", "const_item")
            mutant.digest = hashlib.sha256(self.text(item).encode()).hexdigest()[:12]
            if item.type == "const_item":
                self.constants.add(self.text(child(item, "name")))
            if site := self.site(mutant, node):
                self.sites[site].append(mutant)

    def site(self, mutant: Mutant, node: Node) -> Node | None:
        match mutant.genre:
            case "FnValue":
                # The body's own first and last statement may be a function too.
                while node.type != "block" or node.start_byte == mutant.start:
                    assert node.parent
                    node = node.parent
                return node
            case "MatchArm":
                # If its wildcard has a guard, the match needs every other arm.
                arms = enclosing(node, "match_block").named_children
                patterns = [
                    self.text(child(arm, "pattern")) for arm in arms if arm.type == "match_arm"
                ]
                return child(enclosing(node, "match_arm"), "pattern") if "_" in patterns else None
            case "MatchArmGuard":
                return child(enclosing(node, "match_pattern"), "condition")
            case "StructField":
                return enclosing(node, "struct_expression")
            case "UnaryOperator":
                return enclosing(node, "unary_expression")
        is_and = node.type == "&&"
        node = enclosing(node, "binary_expression", "compound_assignment_expr", "let_chain")
        while node.type == "binary_expression" and node.parent and node.parent.type == node.type:
            node = node.parent
        in_let_chain = "let_chain" in (node.type, node.parent and node.parent.type)
        return None if is_and and in_let_chain else node

    def text(self, node: Node) -> str:
        return self.source[node.start_byte : node.end_byte].decode()

    def result(self, unviable: set[str]) -> str:
        self.unviable = unviable
        code = self.render(self.root).replace("const fn ", "fn ")
        # A constant cannot be switched, so it becomes a function.
        for name in self.constants:
            code = re.sub(rf"\b{name}\b", f"{name}()", code)
            code = re.sub(
                rf"const {name}\(\): (\w+) = ([^;]*);", rf"fn {name}() -> \1 {{ \2 }}", code
            )
        return code

    def render(self, node: Node) -> str:
        if mutants := self.sites.get(node):
            self.function = mutants[0].function
        function, code, at = self.function, "", node.start_byte
        for part in node.children:
            code += self.source[at : part.start_byte].decode() + self.render(part)
            at = part.end_byte
        code += self.source[at : node.end_byte].decode()
        if mutants:
            code = self.switch(node, code, mutants)
        is_operand = is_logical(node.parent) and node.is_named and not is_logical(node)
        is_guard = mutants and mutants[0].genre == "MatchArmGuard"
        if function and (is_guard or is_operand) and "comment" not in node.type:
            probe = self.probes.add(function)
            self.probes.add(function)
            code = f"crate::switch::went({probe}, {code})"
        if node.type in ("function_item", "const_item"):
            self.function = ""
        return code

    def switch(self, node: Node, code: str, mutants: list[Mutant]) -> str:
        probe = self.probes.add(mutants[0].function)
        active = f"crate::switch::at({probe})"
        mutants = [mutant for mutant in mutants if mutant.name not in self.unviable]
        for mutant in mutants:
            mutant.probe = self.probes.names[probe]

        def arms(template: str, whole: bool) -> str:
            def arm(mutant: Mutant) -> str:
                before = self.source[node.start_byte : mutant.start].decode() if whole else ""
                after = self.source[mutant.end : node.end_byte].decode() if whole else ""
                value = template % f"({before} {mutant.replacement} {after})"
                return f"/*<{mutant.number}*/ {mutant.number} => {value} /*{mutant.number}>*/,"

            return "".join(map(arm, mutants))

        if not mutants:
            return code
        if node.type == "match_pattern":
            number = mutants[0].number
            return f"/*<{number}*/ {code} if {active} != {number} /*{number}>*/"
        if node.type == "block":
            returned = node.parent and node.parent.child_by_field_name("return_type")
            if returned and re.match(r"impl \w*Iterator", self.text(returned)):
                items = arms("crate::switch::Items::Mutant(Vec::from_iter(%s).into_iter())", False)
                return f"{{ match {active} {{ {items} _ => crate::switch::Items::Real({code}) }} }}"
            return f"{{ match {active} {{ {arms('return %s', False)} _ => {{}} }} {code} }}"
        # The real code comes first, so that it sets the type and a mismatch is the mutant's.
        numbers = " | ".join(str(mutant.number) for mutant in mutants)
        real = f"__active if !matches!(__active, {numbers}) => ({code})"
        return f"(match {active} {{ {real}, {arms('%s', True)} _ => unreachable!() }})"


def mutant_at(code: bytes, offset: int) -> int | None:
    """The mutant whose code is at this offset of a rewritten file."""
    marks = list(re.finditer(rb"/\*<(\d+)\*/|/\*\d+>\*/", code[:offset]))
    return int(marks[-1][1]) if marks and marks[-1][1] else None
