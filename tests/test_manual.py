import re
import shlex
from pkgutil import resolve_name

import pytest

from tests.reference import DOCS, PACKAGES, PAGES, commands

CONTEXTS = {context.command_path: context for context in commands()}
MANUAL = [DOCS.parent / "README.md", *sorted(DOCS.rglob("*.md"))]


@pytest.mark.parametrize("name", PAGES)
def test_the_reference_is_current(name):
    assert (DOCS / name).read_text("utf-8") == PAGES[name](), "run `make docs`"


def test_every_help_has_an_example():
    assert [name for name, one in CONTEXTS.items() if "Example" not in one.get_help()] == []


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_commands_in_the_manual_exist_with_their_options(page):
    text = page.read_text("utf-8").replace("\\\n", " ")
    for line in re.findall(rf"^ *((?:{'|'.join(PACKAGES)}) [a-z].*)$", text, re.MULTILINE):
        if not re.search(rf"```\w*\n(?:(?!```)[\s\S])*{re.escape(line)}", text):
            continue
        words = shlex.split(line, comments=True)
        context = CONTEXTS.get(" ".join(words[:3])) or CONTEXTS[" ".join(words[:2])]
        known = {flag for one in context.command.params for flag in one.opts + one.secondary_opts}
        assert {word for word in words if word.startswith("--")} <= known | {"--help"}, line


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_methods_table_names_code_that_exists():
    text = (DOCS / "methods/index.md").read_text("utf-8")
    names = re.findall(rf"`((?:db|{'|'.join(PACKAGES)})\.[\w.]+)`", text)
    assert len(names) > 10
    assert all(map(resolve_name, names))
