"""Writes docs/reference-cpp.md and docs/reference-c.md from the public headers and their comments.

Clang first expands the headers' macros, keeping the comments, and then parses the result. Its syntax tree
says only where each declaration is. The text comes from the headers, so any version of Clang gives the same
pages.

A name is described by the comment just above it, or at the end of its line. It is an error for a public
name to have none, unless it is an enum constant or an overload of the name before it. A comment that starts
with "For the library's use" keeps a name out of the pages.
"""

import argparse
import difflib
import json
import re
import shutil
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).resolve().parents[1]
INCLUDE = CHECKOUT / "runtime/include"
# One character for each byte, so that Clang's offsets index our strings.
ENCODING = "latin-1"
WIDTH = 110
INTERNAL = "For the library's use"

Node = dict[str, Any]


@dataclass(frozen=True)
class Page:
    path: str
    language: str
    standard: str
    # Included first. The other headers follow, and the page lists each after those that it needs.
    main_header: str
    introduction: str


PAGES = [
    Page(
        "docs/reference-cpp.md",
        "c++",
        "c++20",
        "tilewright.h",
        """# C++ reference

This page lists every public name of the C++ interface, header by header. All are in the namespace `tilewright`.
[Matmul](matmul.md) and [Layouts](layouts.md) show how to use them, and the [glossary](glossary.md) defines the terms.

Two names in the declarations stand for types that follow from the arguments. `Element` is the element type of `out`.
`Options` is `QuantizedOptions` if the rhs is i8, and otherwise `MatmulOptions`.""",
    ),
    Page(
        "docs/reference-c.md",
        "c",
        "c99",
        "c_api.h",
        """# C reference

This page lists every public name of the C interface, header by header. [The C interface](c.md) shows how to use them, and
the [glossary](glossary.md) defines the terms. A heading that ends in `_*` covers one function for each of several types.""",
    ),
]

# What a reader sees in place of the private helpers that public declarations mention.
PUBLIC_SPELLINGS = [
    (r" requires detail::CacheType<T>", ""),
    (r" requires detail::(Block)?MatmulTypes<[^>]*>", ""),
    (r" requires\(detail::is_block_operand\([^)]*\)\)", ""),
    (r"detail::(Output|InputFor<Out>) ", "class "),
    (r"detail::ElementOf<Out>", "Element"),
    (r"detail::OptionsFor<R>", "Options"),
    (r"detail::kDefaultOptions<\w+>", "{}"),
    (r" = detail::type_at\(.*", ""),
    (r"\b_Bool\b", "bool"),  # which is what <stdbool.h> expands to
]

COMMENT = re.compile(r"^[ \t]*//.*(?:\n[ \t]*//.*)*|//.*|/\*[\s\S]*?\*/", re.MULTILINE)
LINE_MARKER = re.compile(r'^# \d+ "(.*)".*\n', re.MULTILINE)
ATTRIBUTE = r"\[\[[^\]]*\]\]\s*"


@dataclass
class Entry:
    """A declaration, with the public members or the constants that it has."""

    name: str
    declaration: str
    comment: str
    members: list["Entry"] = field(default_factory=list)
    is_enum: bool = False


def clang(page: Page, source: str, *options: str) -> str:
    program = shutil.which("clang") or shutil.which("clang-22")
    if program is None:
        sys.exit("error: the reference needs clang, which is not on the PATH")
    command = [program, "-x", page.language, f"-std={page.standard}", f"-I{INCLUDE}", "-w", *options, "-"]
    done = subprocess.run(command, input=source, stdout=subprocess.PIPE, encoding=ENCODING)
    if done.returncode != 0:
        sys.exit(f"error: clang cannot read the headers as {page.standard}")
    return done.stdout


def comment_text(comment: str) -> str:
    """Removes the comment's markers, and keeps the indentation of a table or formula in it."""
    comment = re.sub(r"[ \t]*\\\n", "\n", comment.strip())
    if comment.startswith("//"):
        return re.sub(r"^[ \t]*//+<? ?", "", comment, flags=re.MULTILINE)
    return re.sub(r"^[ \t]*(\*( |$))?", "", comment[2:-2].strip(), flags=re.MULTILINE)


def start_of(node: Node) -> int:
    return int(node["range"]["begin"]["offset"])


def end_of(node: Node) -> int:
    return int(node["range"]["end"]["offset"] + node["range"]["end"]["tokLen"])


def children(node: Node, *kinds: str) -> list[Node]:
    return [each for each in node.get("inner", []) if each.get("kind", "").endswith(kinds)]


class Reader:
    """Finds the public declarations of the headers of one language."""

    def __init__(self, page: Page, headers: list[Path]) -> None:
        self.page = page
        names = [page.main_header, *(header.name for header in headers)]
        self.text = clang(page, "".join(f'#include "tilewright/{name}"\n' for name in names), "-E", "-CC")
        markers = list(LINE_MARKER.finditer(self.text))
        ends = [marker.start() for marker in markers[1:]] + [len(self.text)]
        self.spans = [
            (Path(marker[1]), range(marker.end(), end))
            for marker, end in zip(markers, ends, strict=True)
            if Path(marker[1]) in headers
        ]
        self.comments = [
            comment
            for _, span in self.spans
            for comment in COMMENT.finditer(self.text, span.start, span.stop)
        ]

    def entries(self) -> dict[Path, list[Entry]]:
        # A header's last span comes after the headers that it includes.
        last = {header: span.start for header, span in self.spans}
        nodes: dict[Path, list[Node]] = {header: [] for header in sorted(last, key=last.__getitem__)}
        for node in self.top_level():
            for header, span in self.spans:
                if start_of(node) in span:
                    nodes[header].append(node)
        return {header: constants_of(header) + self.scope(each) for header, each in nodes.items()}

    def top_level(self) -> Iterator[Node]:
        options = ["-fsyntax-only", "-Xclang", "-ast-dump=json"]
        if self.page.language == "c++":
            options += ["-Xclang", "-ast-dump-filter=tilewright"]  # the standard library's tree is huge
        dump = clang(self.page, self.text, *options).strip()
        while dump:
            root, length = json.JSONDecoder().raw_decode(dump)
            dump = dump[length:].lstrip()
            if root["kind"] in ("TranslationUnitDecl", "NamespaceDecl"):
                for node in children(root, "Decl"):
                    if node["kind"] != "NamespaceDecl" and not node.get("isImplicit"):
                        yield node

    def scope(self, nodes: list[Node]) -> list[Entry]:
        entries: list[Entry] = []
        for node in nodes:
            if node["kind"] == "StaticAssertDecl":
                continue
            entry = self.entry(node)
            before = entries[-1] if entries else None
            if before and node["kind"] == "TypedefDecl" and before.name in ("", entry.name):
                # C names a struct or an enum with the typedef around it, or a list of constants with the next.
                if not before.name or not before.members:
                    before.declaration = entry.declaration
                before.name = entry.name
                before.comment = before.comment or entry.comment
            elif not entry.comment.startswith(INTERNAL):
                entries.append(entry)
        return entries

    def entry(self, node: Node) -> Entry:
        # A template's first declaration of its own name is its pattern, and any others are instantiations.
        inner = children(node, "RecordDecl", "FunctionDecl", "MethodDecl", "ConstructorDecl")
        subject = inner[0] if node["kind"].endswith("TemplateDecl") and inner else node
        name = re.sub(r"(?<=\w)<.*", "", node.get("name", ""))
        entry = Entry(name, self.declaration(node, subject), self.comment(node))
        if subject["kind"] == "EnumDecl":
            entry.is_enum = True
            entry.members = list(self.enum_constants(subject))
        elif subject["kind"].endswith("RecordDecl"):
            entry.members = self.scope(list(public_members(subject)))
        return entry

    def enum_constants(self, enum: Node) -> Iterator[Entry]:
        value = -1
        for constant in children(enum, "EnumConstantDecl"):
            given = written_value(constant)
            value = value + 1 if given is None else given
            yield Entry(constant["name"], f"{constant['name']} = {value}", self.comment(constant))

    def declaration(self, node: Node, subject: Node) -> str:
        """The declaration on one line, without its body."""
        bodies = [start_of(body) for body in children(subject, "CompoundStmt")]
        if subject["kind"] == "EnumDecl" or subject.get("completeDefinition"):
            end = self.text.index("{", start_of(subject))
        elif bodies and self.text[bodies[0]] == "{":  # a defaulted function has a body that is not written
            end = bodies[0]
        else:
            end = self.text.index(";", end_of(node))
        text = COMMENT.sub("", LINE_MARKER.sub("", self.text[start_of(node) : end]))
        text = " ".join(re.sub(ATTRIBUTE, "", text).split()).replace("( ", "(")
        if subject["kind"] == "CXXConstructorDecl":
            text = text.split(" : ")[0]
        for pattern, spelling in PUBLIC_SPELLINGS:
            text = re.sub(pattern, spelling, text)
        return text

    def comment(self, node: Node) -> str:
        start, end = start_of(node), end_of(node)
        for comment in self.comments:
            if self.ends_a_line_of_code(comment):
                gap = self.text[end : comment.start()] if comment.start() >= end else None
                pattern = r"( = default)?[;,]? *"
            else:
                gap = self.text[comment.end() : start] if comment.end() <= start else None
                pattern = rf" *\n? *(typedef |{ATTRIBUTE})?"
            if gap is not None and re.fullmatch(pattern, gap):
                return comment_text(comment[0])
        return ""

    def ends_a_line_of_code(self, comment: re.Match[str]) -> bool:
        line_start = self.text.rfind("\n", 0, comment.start()) + 1
        return bool(self.text[line_start : comment.start()].strip()) and self.text[comment.end()] == "\n"


def public_members(record: Node) -> Iterator[Node]:
    is_public = record["tagUsed"] == "struct"
    for member in children(record, "Decl"):
        if member["kind"] == "AccessSpecDecl":
            is_public = member["access"] == "public"
        elif is_public and not member.get("isImplicit"):
            yield member


def written_value(node: Node) -> int | None:
    if node["kind"] == "ConstantExpr":
        return int(node["value"])
    return next((written_value(inner) for inner in children(node, "Expr")), None)


def constants_of(header: Path) -> list[Entry]:
    """The macros that stand for a number or a string, which expansion leaves no trace of."""
    text = header.read_text(ENCODING)
    above = {comment.end() + 1: comment_text(comment[0]) for comment in COMMENT.finditer(text)}
    return [
        Entry(macro[1], macro[0], above.get(macro.start(), ""))
        for macro in re.finditer(r'^#define (\w+) ["\d].*', text, re.MULTILINE)
    ]


def faults_of(entries: list[Entry], scope: str = "") -> Iterator[str]:
    for before, entry in zip([None, *entries], entries, strict=False):
        if not entry.comment and not (before and before.name == entry.name):
            yield f"{scope}{entry.name} has no comment"
        if "detail::" in entry.declaration:
            yield f"{scope}{entry.name} mentions tilewright::detail; add a spelling to PUBLIC_SPELLINGS"
        if not entry.is_enum:
            yield from faults_of(entry.members, f"{scope}{entry.name}::")


def inline(text: str) -> str:
    """One line of Markdown, in which the manual's pages are links."""
    parts = " ".join(text.split()).split("`")
    parts[::2] = [re.sub(r"(<|(?<! )\*|\*(?! ))", r"\\\1", part) for part in parts[::2]]
    return re.sub(r"\bdocs/([\w-]+\.md)", r"[\1](\1)", "`".join(parts))


def paragraphs(comment: str) -> Iterator[str]:
    for paragraph in filter(None, re.split(r"\n\s*\n", comment)):
        if paragraph.startswith("  "):
            yield f"```text\n{textwrap.dedent(paragraph)}\n```"
        else:
            # A line that started with an operator would be read as an item of a list.
            text = re.sub(r" (?=[-+*] )", "\0", inline(paragraph))
            yield textwrap.fill(text, WIDTH, break_long_words=False, break_on_hyphens=False).replace(
                "\0", " "
            )


def code_of(entry: Entry) -> str:
    """The declaration, broken after its template parameters and between its parameters."""
    if entry.declaration.startswith("#"):
        return entry.declaration
    lines = []
    text = entry.declaration
    if head := re.match(r"template <(?:[^<>]|<[^<>]*>)*> ", text):
        lines, text = [head[0].strip()], text[head.end() :]
    first, *rest = re.split(r"(?<=,) (?![^<(]*>)", text + ";")
    lines.append(first)
    for part in rest:
        if len(lines[-1]) + len(part) < WIDTH:
            lines[-1] += " " + part
        else:
            lines.append("    " + part)
    return "\n".join(lines)


def table_of(entry: Entry) -> str:
    if not any(member.comment for member in entry.members):
        return "\n".join(f"- `{member.declaration}`" for member in entry.members)
    rows = [
        f"| `{member.declaration}` | {inline(member.comment) or ('' if entry.is_enum else 'Likewise.')} |"
        for member in entry.members
    ]
    return "\n".join([f"| {'Constant' if entry.is_enum else 'Member'} | Meaning |", "|---|---|", *rows])


def topics_of(entries: list[Entry]) -> dict[str, list[Entry]]:
    """Gathers the overloads of a function, and the functions that one line of a macro has declared."""

    def family(entry: Entry) -> tuple[str, str]:
        # The suffix is the last word, or a block format such as q4_0.
        return re.sub(r"(_q\d_|_|^)[^_]*$", "", entry.name, count=1), entry.comment

    families = [family(entry) for entry in entries]
    topics: dict[str, list[Entry]] = {}
    for entry in entries:
        stem = family(entry)[0]
        is_typed = stem and families.count(family(entry)) > 1
        topics.setdefault(f"{stem}_*" if is_typed else entry.name, []).append(entry)
    return topics


def blocks_of(title: str, entries: list[Entry], language: str) -> Iterator[str]:
    yield f"### `{title}`"
    runs: list[list[Entry]] = []  # each shares one comment
    for entry in entries:
        if not runs or entry.comment not in ("", runs[-1][0].comment):
            runs.append([])
        runs[-1].append(entry)
    for run in runs:
        yield "\n".join([f"```{language}", *map(code_of, run), "```"])
        yield from paragraphs(run[0].comment)
        if run[0].members:
            yield table_of(run[0])


def text_of(page: Page) -> str:
    is_cpp = page.language == "c++"
    headers = [
        header
        for header in sorted(INCLUDE.glob("tilewright/*.h"))
        if is_cpp == ("namespace tilewright" in header.read_text(ENCODING) or header.name == "tilewright.h")
    ]
    entries = Reader(page, headers).entries()
    faults = [f"{header}: error: {fault}" for header in entries for fault in faults_of(entries[header])]
    if faults:
        sys.exit("\n".join(faults))

    index = ["| Header | What it is for |", "|---|---|"]
    blocks = []
    for header, declared in entries.items():
        if not declared and header.name != page.main_header:
            continue
        opening = COMMENT.match(header.read_text(ENCODING))
        if opening is None:
            sys.exit(f"{header}: error: the header must open with a comment that says what it is for")
        summary = comment_text(opening[0])
        first_sentence = re.split(r"(?<=\.) ", inline(summary))[0]
        index.append(f"| [`{header.name}`](#tilewright{header.stem}h) | {first_sentence} |")
        blocks += [f"## `tilewright/{header.name}`", *paragraphs(summary)]
        for title, topic in topics_of(declared).items():
            blocks += blocks_of(title, topic, "cpp" if is_cpp else "c")
    notice = "<!-- Generated by scripts/reference.py. Edit the comments in runtime/include/tilewright/ and run it. -->"
    return "\n\n".join([notice, page.introduction, "\n".join(index), *blocks]) + "\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--check", action="store_true", help="write nothing, and fail if a page is out of date"
    )
    checks = parser.parse_args().check
    status = 0
    for page in PAGES:
        path, text = CHECKOUT / page.path, text_of(page)
        old = path.read_text(ENCODING) if path.exists() else ""
        if not checks:
            path.write_text(text, ENCODING)
        elif old != text:
            sys.stderr.writelines(difflib.unified_diff(old.splitlines(True), text.splitlines(True), n=1))
            print(f"{page.path}: error: it is out of date; run python3 scripts/reference.py", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
