"""The API reference has every public name, and is what the docstrings say now."""

import runpy

import pytest
from conformance.record_signatures import listed_names
from manual.pages import ROOT, read


@pytest.fixture(scope="module")
def reference():
    return runpy.run_path(str(ROOT / "scripts" / "api_reference.py"))


def test_every_public_name_has_a_docstring(reference):
    assert list(reference["undocumented"]()) == []


def test_every_promised_name_is_in_a_listed_namespace(reference):
    surface = reference["surface"]()
    known = {f"{path}.{name}" for path, names in surface.items() for name in names}
    names = [f"tf.{name}" for name in listed_names() if not name.startswith(reference["UNLISTED"])]
    assert [x for x in names if not {x, x.rpartition(".")[0]} & known] == []


def test_the_pages_are_current(reference):
    wanted = reference["pages"]()
    found = {page: read(page) for page in [ROOT / "docs/api.md", *ROOT.glob("docs/api/*")]}
    stale = [page.name for page in wanted | found if wanted.get(page) != found.get(page)]
    assert stale == [], "Run `scripts/uv run scripts/api_reference.py`."
