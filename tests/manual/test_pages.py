"""The manual's code runs, its links lead somewhere, and its commands are those of CI."""

import re
import subprocess
import sys

import pytest
from manual.pages import PAGES, ROOT, program_of, prose_of, read

README = ROOT / "README.md"
EVERY_PAGE = [*PAGES, *sorted(ROOT.glob("docs/api/*.md")), *ROOT.glob("examples/**/*.md")]


@pytest.mark.parametrize("page", [p for p in PAGES if program_of(p)], ids=lambda page: page.name)
def test_the_python_blocks_run(page, tmp_path):
    script = tmp_path / f"{page.stem}_md.py"
    script.write_text(program_of(page), encoding="utf-8")
    done = subprocess.run(
        [sys.executable, script], cwd=tmp_path, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr


def links_of(page):
    prose = re.sub(r"`[^`]*`", "", prose_of(page))
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose) if "://" not in link]


def anchors_of(page):
    titles = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


def test_links_resolve():
    links = [(page, link) for page in EVERY_PAGE for link in links_of(page)]
    assert [(page.name, link) for page, link in links if not resolves(page, link)] == []


def test_the_readme_lists_every_page_and_example():
    wanted = [*ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.py")]
    assert {path.relative_to(ROOT).as_posix() for path in wanted} - {*links_of(README)} == set()


def test_ci_runs_the_test_command_of_the_readme():
    [command] = re.findall(r"^(scripts/uv .*pytest.*?) *(?:#.*)?$", read(README), re.MULTILINE)
    assert command in read(ROOT / ".ci" / "run").splitlines()


def test_no_page_installs_headrace_by_name():
    """It is not on PyPI, where the name could be anyone's."""
    by_name = re.compile(r"""pip install ['"]?headrace(?!\S* @ )""")
    assert [page.name for page in PAGES if by_name.search(read(page))] == []
