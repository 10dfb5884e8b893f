"""docs/theory/algorithms.md maps the sources to the code, and must not fall behind it."""

import re
from pathlib import Path

from drqi.proofs_checks.registry import CLAIMS

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/theory/algorithms.md").read_text(encoding="utf-8")
PATHS = set(re.findall(r"(?:\w+/)+\w+\.py", PAGE))


def test_every_path_exists():
    assert [path for path in PATHS if not (ROOT / path).is_file()] == []


def test_every_reference_algorithm_is_on_the_page():
    files = (ROOT / "reference" / "algorithms").glob("[a-z]*.py")
    assert {path.relative_to(ROOT).as_posix() for path in files} <= PATHS


def test_every_claim_exists():
    named = set(re.findall(r"`([a-z]+(?:-[a-z0-9]+)+)`", PAGE))
    assert len(named) > 30
    assert named <= set(CLAIMS)
