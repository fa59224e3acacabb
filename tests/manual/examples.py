"""Finding the commands, programs and configuration files that the manual shows."""

import re
import shlex
from dataclasses import dataclass

from markdown_it import MarkdownIt

from tests.support import REPOSITORY

_SHELLS = ("sh", "bash", "shell", "console")
# An unmarked block may as well be a CSV file, a formula or a list of paths.
_LOOKS_LIKE_A_COMMAND = re.compile(r"""([a-z./][\w./-]*|--[a-z-]+) [\w'"./-]|[A-Z_]+=\S""")
_PLACEHOLDER = re.compile(r"\.\.\.|\[|(?<= )[A-Z]{3,}\b")


@dataclass(frozen=True)
class Example:
    place: str
    """The page and the line."""
    kind: str
    """`shell`, `python`, `toml`, or `mention` for a command that a sentence gives in part."""
    text: str


def manual_examples():
    pages = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/**/*.md"))]
    return [e for page in pages for e in examples_in(page.read_text(encoding="utf-8"), page.name)]


def examples_in(markdown, name):
    for token in MarkdownIt().enable("table").parse(markdown):
        if token.type in ("code_block", "fence"):
            found = [_from_block(token.info.strip(), token.content)]
        else:
            spans = [child for child in token.children or () if child.type == "code_inline"]
            found = [_from_sentence(span.content) for span in spans]
        for kind, text in filter(None, found):
            yield Example(f"{name}:{token.map[0] + 1}", kind, text)


def _from_block(language, content):
    if language in ("python", "toml"):
        return language, content
    if language and language not in _SHELLS:
        return None
    if content.startswith(("from ", "import ")):
        return "python", content
    lines = [line.strip() for line in content.replace("\\\n", " ").splitlines()]
    if prompted := [line.removeprefix("$ ") for line in lines if line.startswith("$ ")]:
        return "shell", "\n".join(prompted)
    if language or any(map(_LOOKS_LIKE_A_COMMAND.match, lines)):
        return "shell", "\n".join(lines)
    return None


def _from_sentence(span):
    if not span.startswith("ood-edge "):
        return None
    if len(span.split()) == 2 or _PLACEHOLDER.search(span):
        return "mention", span
    return "shell", span


def commands_in(text):
    """Each command's words, without its comment or any redirection of its output."""
    commands = []
    for line in text.splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        commands.append([])
        for word in lexer:
            if word in (">", ">>"):
                next(lexer)
            elif word in ("&&", ";", "|", "&"):
                commands.append([])
            else:
                commands[-1].append(word)
    return [words for words in commands if words]
