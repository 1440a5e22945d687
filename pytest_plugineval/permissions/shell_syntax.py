"""Takes a Bash command apart into the commands that it would run and the files it redirects."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

MAX_DEPTH = 300

_LANGUAGE = Language(tree_sitter_bash.language())

# Syntax that runs nothing of itself. Any other kind of node is a part and needs a rule.
_INERT = {
    *("program", "list", "pipeline", "subshell", "compound_statement", "negated_command"),
    *("redirected_statement", "if_statement", "elif_clause", "else_clause", "while_statement"),
    *("do_group", "case_statement", "case_item", "comment", "command_name", "file_descriptor"),
    *("command_substitution", "process_substitution", "herestring_redirect", "heredoc_redirect"),
    *("heredoc_start", "heredoc_body", "heredoc_content", "heredoc_end", "word", "number"),
    *("string", "string_content", "raw_string", "ansi_c_string", "concatenation", "regex"),
    *("simple_expansion", "variable_name", "special_variable_name", "brace_expression"),
    *("extglob_pattern", "test_operator", "unary_expression", "binary_expression"),
    *("parenthesized_expression", "file_redirect"),
}
# Inert in these forms only: arithmetic on a variable can run its value, and a loop can set PATH.
_INERT_IF = {
    "expansion": re.compile(r"\$\{#?(\w+|[@*?])(\}|:?[-+?]|[#%/^,])"),
    "arithmetic_expansion": re.compile(r"\$\(\([\d\s+*/%()-]*\)\)\Z"),
    "for_statement": re.compile(r"for\s+[a-z_][a-z\d_]*\s"),
}
_ON_ONE_LINE = {
    *("command", "word", "concatenation", "simple_expansion", "variable_name"),
    *("variable_assignment", "file_redirect", "herestring_redirect"),
}
_PLAIN = {"word", "number", "string", "string_content", "raw_string", "concatenation"}
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
_ESCAPED = re.compile(r"\\.", re.DOTALL)


class Unparsable(Exception):
    """What Bash would do with the text is not certain."""


@dataclass(frozen=True)
class Word:
    """One argument of a command."""

    text: str
    value: str | None  # without its quotes; None if only Bash can tell
    is_glob: bool = False


@dataclass(frozen=True)
class SimpleCommand:
    """A program with its arguments, or a piece of syntax that may run one."""

    words: tuple[Word, ...]
    assignments: tuple[str, ...] = ()
    leads: bool = False  # whatever follows runs after this, and in the same shell


@dataclass(frozen=True)
class Redirect:
    """A file that a command reads or writes through `<` or `>`."""

    target: Word
    writes: bool


def parse(command: str) -> list[SimpleCommand | Redirect]:
    """Parts and redirections in the order of the text, substitutions included."""
    source = command.encode("utf-8", "replace")
    root = _root(source)
    if root.has_error or re.search(r"[\0\r\v\f]", command):
        raise Unparsable
    nodes = list(_descendants(root))
    if any(_is_misread(node, source) for node in nodes):
        raise Unparsable
    only_and = len(_statements(root)) == 1 and not any(n.type in ("||", "&") for n in nodes)
    found: list[SimpleCommand | Redirect] = []
    for node in nodes:
        if node.type == "command":
            found.append(_part(node, only_and or not found))
        elif node.type == "file_redirect":
            found.extend(_redirect(node))
        elif node.is_named and not _is_inert(node):
            found.append(SimpleCommand((Word(_text(node), None),)))
    return found


def deciding_part(command: str) -> SimpleCommand | None:
    """The last command of the last statement, whose exit code is that of the whole."""
    node = _root(command.encode("utf-8", "replace"))
    while node.type in ("program", "list", "pipeline", "subshell", "redirected_statement"):
        inner = [n for n in _statements(node) if not n.type.endswith("_redirect")]
        if not inner:
            return None
        node = inner[-1]
    if node.type == "test_command":
        return SimpleCommand((Word("test", "test"),))
    return _part(node, False) if node.type == "command" else None


def _root(source: bytes) -> Node:
    return Parser(_LANGUAGE).parse(source).root_node


def _text(node: Node) -> str:
    return (node.text or b"").decode("utf-8", "replace")


def _statements(node: Node) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"]


def _descendants(node: Node) -> Iterator[Node]:
    pending = [(node, 0)]
    while pending:
        node, depth = pending.pop()
        if depth > MAX_DEPTH:  # finding a node's parent takes longer the deeper it lies
            raise Unparsable
        yield node
        pending.extend((child, depth + 1) for child in reversed(node.children))


def _is_inert(node: Node) -> bool:
    if node.type == "variable_assignment":  # judged with the command that it belongs to
        return node.parent is not None and node.parent.type in ("command", "declaration_command")
    pattern = _INERT_IF.get(node.type)
    if pattern:
        return bool(pattern.match(_text(node)))
    return node.type in _INERT


def _is_misread(node: Node, source: bytes) -> bool:
    """The places where tree-sitter-bash is known to see plain text and Bash sees more."""
    if node.type == "comment":  # Bash starts one only where a word could start
        before = source[max(node.start_byte - 2, 0) : node.start_byte]
        return not re.fullmatch(rb"|[^\\]?[\s;&|(]", before)
    if not node.is_named:
        return node.type == "``" or (node.type == "$" and _text(node) != "$")
    if node.type in ("raw_string", "ansi_c_string") or _is_quoted_heredoc(node):
        return False
    gaps = _gaps(node, source)
    if _text(node).startswith("`") and "\\" in _text(node):  # backquotes within backquotes
        return True
    # The grammar skips an escaped space, and splits a word that continues on the next line.
    is_syntax = node.children and node.type not in ("string", "heredoc_body")
    if is_syntax and any(re.search(r"^\\|\\[^\n]", gap) for gap in gaps):
        return True
    own = _ESCAPED.sub("", " ".join(gaps).replace("$\\\n", "$"))
    if node.type in _ON_ONE_LINE and re.search(r"\n|[<>]\(", own):
        return True
    return bool(re.search(r"`|\$[(\[]", own))


def _is_quoted_heredoc(node: Node) -> bool:
    if node.type != "heredoc_body" or not node.parent:
        return False
    starts = (n for n in node.parent.children if n.type == "heredoc_start")
    return any(re.search(r"['\"\\]", _text(start)) for start in starts)


def _gaps(node: Node, source: bytes) -> list[str]:
    """The text of a node that belongs to none of its children."""
    start, end = (0, len(source)) if node.type == "program" else node.byte_range
    edges = [start, *(edge for child in node.children for edge in child.byte_range), end]
    spans = zip(edges[::2], edges[1::2], strict=True)
    return [source[left:right].decode("utf-8", "replace") for left, right in spans]


def _part(node: Node, leads: bool) -> SimpleCommand:
    nodes = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
    # In `a >file b`, the grammar hangs `b` on the redirection, and that on all of `x && a`.
    outer = node
    parent = node.parent
    while parent and parent.type in ("list", "pipeline", "negated_command"):
        if parent.end_byte != node.end_byte:
            break
        outer = parent
        parent = outer.parent
    if parent and parent.type == "redirected_statement":
        for redirect in (r for top in parent.named_children[1:] for r in (top, *top.children)):
            nodes += redirect.children_by_field_name("destination")[1:]
            if redirect.type == "heredoc_redirect":
                nodes += redirect.children_by_field_name("argument")
    while parent and parent.type in ("program", "list", "redirected_statement"):
        parent = parent.parent
    in_background = outer.next_sibling is not None and outer.next_sibling.type == "&"
    return SimpleCommand(
        tuple(map(_word, nodes)),
        tuple(_text(n) for n in node.children if n.type == "variable_assignment"),
        leads and parent is None and not in_background,
    )


def _redirect(node: Node) -> Iterator[Redirect]:
    operator = next(child.type for child in node.children if not child.is_named)
    target = node.child_by_field_name("destination")
    if target is None or target.type == "process_substitution":
        return
    if operator in (">&", "<&") and re.fullmatch(r"\d+-?|-", _text(target)):
        return
    yield Redirect(_word(target), ">" in operator)


def _word(node: Node) -> Word:
    text = _text(node)
    kinds = {n.type for n in _descendants(node) if n.is_named} - {"command_name"}
    bare = _QUOTED.sub("_", text)
    if kinds - _PLAIN or re.search(r"^~|\$|\{.*(,|\.\.).*\}", bare):
        return Word(text, None)
    try:
        (value,) = shlex.split(text)
    except ValueError:
        return Word(text, None)
    return Word(text, value, bool(re.search(r"[*?[]", bare)))
