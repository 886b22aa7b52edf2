"""The pages of the manual, and the program that each one's `python` blocks make."""

import importlib.util
import re
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^ *```(?P<language>\w*)\n(?P<code>.*?)^ *```$", re.MULTILINE | re.DOTALL)
# A block that imports one of these is left out where it is not installed. All others always run.
OPTIONAL = ("torch", "tensorflow")


def read(page):
    return page.read_text(encoding="utf-8")


def prose_of(page):
    return FENCE.sub("", read(page))


def _can_run(code):
    imported = re.findall(r"^(?:import|from) (\w+)", code, re.MULTILINE)
    missing = {name for name in imported if name in OPTIONAL and not importlib.util.find_spec(name)}
    return not missing - ({"tensorflow"} if "compat.install()" in code else set())


def program_of(page):
    """Each line keeps its number, so that a traceback gives the place in the page."""
    text, program = read(page), ""
    for block in FENCE.finditer(text):
        code = textwrap.dedent(block["code"])
        if block["language"] == "python" and _can_run(code):
            program += "\n" * (text.count("\n", 0, block.start("code")) - program.count("\n"))
            program += code
    return program
