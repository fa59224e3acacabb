"""The messages that the troubleshooting page quotes are ones that the product prints."""

import ast
import re

import pytest

from tests.support import REPOSITORY


def quoted_messages():
    page = (REPOSITORY / "docs/troubleshooting.md").read_text(encoding="utf-8")
    tables = re.findall(r"^\| Message \|.*?\n\n", page + "\n", re.MULTILINE | re.DOTALL)
    return re.findall(r"^\| `(.+?)` \|", "".join(tables), re.MULTILINE)


@pytest.fixture(scope="module")
def texts_in_the_source():
    texts = []
    for package in ("calibrate", "cli", "export", "runtime"):
        for module in (REPOSITORY / package).rglob("*.py"):
            for node in ast.walk(ast.parse(module.read_text(encoding="utf-8"))):
                if isinstance(node, ast.Constant) and isinstance(node.value, str):
                    texts.append(node.value)
    return "\n".join(texts)


def test_each_quoted_message_is_in_the_source(texts_in_the_source):
    fixed_parts = [part for message in quoted_messages() for part in message.split("...")]
    assert fixed_parts
    assert [part for part in fixed_parts if part not in texts_in_the_source] == []
