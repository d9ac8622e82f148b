"""The notebooks are clean, use only the public API, and run."""

import json
import re

import nbclient
import nbformat
import pytest
from conftest import ROOT

import xnav

NOTEBOOKS = pytest.mark.parametrize(
  "path", sorted(ROOT.glob("colabs/*.ipynb")), ids=lambda path: path.stem
)


@NOTEBOOKS
def test_it_holds_no_output_and_calls_only_the_public_api(path):
  cells = [x for x in json.loads(path.read_text())["cells"] if x["cell_type"] == "code"]
  code = "\n".join("".join(cell["source"]) for cell in cells)
  assert not any(cell["outputs"] for cell in cells) and '"pip"' in "".join(cells[0]["source"])
  assert set(re.findall(r"\bxnav\.(\w+)", code)) <= set(xnav.__all__) and "from xnav" not in code


@pytest.mark.slow
@NOTEBOOKS
def test_it_runs_at_a_tiny_size_and_shows_pictures(path, tmp_path, monkeypatch):
  monkeypatch.setenv("XNAV_SIZE", "tiny")
  monkeypatch.chdir(tmp_path)
  notebook = nbclient.execute(nbformat.read(path, 4), timeout=900)
  outputs = json.dumps([cell.get("outputs") for cell in notebook.cells])
  assert re.search("image/(png|gif)", outputs) and "Warning" not in outputs
