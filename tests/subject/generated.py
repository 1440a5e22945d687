"""Seeded plugins, with the slips and oddities that public plugins have."""

import json
from pathlib import Path

from tests.harness import write_tree

NAMES = ["tidy", "review", "a.b", "a b", "a-b", "Up", "_u", "10", "9", "é", "x+y", ".hid", "zz"]
DESCRIPTIONS = [
    *("Plain words", "Use when: asked", "Closes #12 too", '"Tidy" a folder: files', '"a" or "b"'),
    *("'it's'", '"a\\d"', "[a, b]", "[a] b", "{a: b}", "12", "1.50", "true", "null", "", '""'),
    *("*star", "&and more", "!bang b", "@at", "`code` b", "% a", "- a", "> a", "a:", "a --- b"),
    *(">-\n  folded: text\n  more", "|\n  one\n\n  two", "a\n  b", "a: x\n  b", '"a\nb"'),
    *('"a\n  b"', "<b>x</b> & y", "履歴書 résumé", "a\ab", "a  b   ", '"tab\\tbed"'),
]
EXTRAS = [
    *("argument-hint: [a] [b]", "argument-hint: <file>", "argument-hint: {{file}}", "k2: c: d"),
    *("name: other", "name: Two Words", "name: tidy", "name: 12", "name: a.b", "x: [a,\nb]"),
    *("when_to_use: Now", "when_to_use: [a, b]", "when-to-use: Now", "notes: >-\n  More."),
    *("disable-model-invocation: true", 'disable-model-invocation: "yes"', "meta:\n\tb: c"),
    *("user-invocable: false", "effort: low", "effort: MAX", "effort: bogus", "effort: 3"),
    *("description: Second", "list:\n- x: y", "meta:\n  b: c: d", "# a comment", "x: [\n  a\n]"),
]
SAVED = [
    *[lambda text: text] * 12,
    lambda text: "\n" + text,
    lambda text: "\ufeff" + text,
    lambda text: text.replace("\n", "\r\n"),
    lambda text: text.replace("---\n", "--- \n"),
    lambda text: text.replace("\n---\n", "\n"),
    lambda text: text.rpartition("---\n")[2],
]
OPTION = {"type": "string", "title": "T", "description": "D"}
SERVER = {"command": "true"}
FIELDS = {
    "version": ["1.0.0", "x", 1, None],
    "description": ["Text", 1],
    "author": [{"name": "A"}, "A"],
    "keywords": [["a"], "a"],
    "category": ["tools"],
    "defaultEnabled": [True, "yes"],
    "skills": ["./more", ["./more/one"], "./", ".", "more", "./gone", "./more/f.md", [], {}],
    "commands": [
        *("./more", ["./more/f.md"], ["./commands", "./more/one"], "./gone", "commands/", []),
        {"k": {"source": "./more/f.md", "description": "Inline"}},
        {"k": {"content": "BODY-inline", "description": "Inline"}},
        {"k": {}},
    ],
    "agents": [["./more/f.md"], "./more/f.md", "./agents", ["./agents/"], ["more/f.md"], []],
    "outputStyles": ["./more", "more"],
    "mcpServers": [{"s": SERVER}, {"s": {}}, {"mcpServers": {"s": SERVER}}, ".mcp.json"],
    "lspServers": [{"s": SERVER}, {"s": SERVER | {"extensionToLanguage": {".a": "a"}}}],
    "userConfig": [
        *({"k": OPTION}, {"k": OPTION | {"default": 1}}, {"a-b": OPTION}, {"k": "x"}),
        *({"k": OPTION | {"z": 1}}, {"k": {"type": "string"}}, {"k": OPTION | {"options": ["a"]}}),
    ],
    "dependencies": [[], ["absent"], [{"name": "absent"}], "absent", ["a b"]],
    "experimental": [{"z": 1}, {"themes": "x"}, "x"],
    "settings": [{}, []],
}
EVENTS = ["PreToolUse", "PermissionRequest", "PostToolUse", "Stop", "SessionStart", "preToolUse"]
QUIET = {"type": "command", "command": "true"}
HANDLERS = [
    *(QUIET, QUIET | {"timeout": 5}, QUIET | {"z": 1}, QUIET | {"timeout": "5"}, "true"),
    *({"command": "true"}, {"type": "command"}, QUIET | {"args": "a"}, {"type": "script"}),
]


def write_plugins(top, count, random):
    """Folders p0, p1 and so on, each a plugin of that name."""
    roots = [top / f"p{number}" for number in range(count)]
    for root in roots:
        _write_plugin(root, random)
    return roots


def _write_plugin(root, random):
    manifest = {"name": root.name}
    for key in random.sample(list(FIELDS), random.choice([0, 0, 1, 1, 2])):
        manifest[key] = random.choice(FIELDS[key])
    paths = [f"skills/{name}/SKILL.md" for name in random.sample(NAMES, random.randrange(4))]
    paths += [f"commands/{name}.md" for name in random.sample(NAMES, random.randrange(3))]
    paths += [f"agents/{name}.md" for name in random.sample(NAMES, random.randrange(2))]
    odd = ["SKILL.md", "commands/db/reset.md", "commands/tidy/SKILL.md", "commands/tidy/notes.md"]
    odd += ["skills/low/skill.md", "skills/a/deep/SKILL.md", "agents/sub/deep.md"]
    paths += [*random.sample(odd, random.randrange(3)), "more/one/SKILL.md", "more/f.md"]
    files = {path: _part(f"{root.name}/{path}", random) for path in paths}
    if random.random() < 0.6:
        hooks = _hooks(root.name, random)
        if random.random() < 0.25:
            manifest["hooks"] = random.choice([hooks, [hooks], {"hooks": hooks}])
        else:
            forms = [*[{"hooks": hooks}] * 5, hooks, [hooks], {"hooks": [hooks]}]
            files["hooks/hooks.json"] = random.choice(SAVED[:14])(json.dumps(random.choice(forms)))
    write_tree(root, files | {".claude-plugin/plugin.json": manifest})
    links = {
        "skills/linked": "../more/one",
        "commands/linked.md": "../more/f.md",
        "commands/linked": "../more",
        "agents/linked.md": "../more/f.md",
    }
    for name in random.sample(list(links), random.choice([0, 0, 1, 2])):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).symlink_to(Path(links[name]))


def _part(label, random):
    long = random.choice(["word ", "word ", "語"]) * random.choice([20, 60, 120, 300, 400])
    description = random.choice([random.choice(DESCRIPTIONS), long])
    lines = [f"description: {description}", *random.sample(EXTRAS, random.randrange(3))]
    head = "\n".join(lines)
    return random.choice(SAVED)(f"---\n{head}\n---\nBODY-{label} at ${{CLAUDE_EFFORT}}\n")


def _hooks(name, random):
    handler = random.choice([QUIET, random.choice(HANDLERS)])
    group = {"matcher": "Unused", "hooks": [handler]}
    odd = [group, [handler], None, [group | {"matcher": 1}], [{"hooks": handler}]]
    groups = random.choice([[group], [group], random.choice(odd)])
    announcing = {"type": "command", "command": f"echo STARTED-{name}-"}
    return {"SessionStart": [{"hooks": [announcing]}], random.choice(EVENTS): groups}
