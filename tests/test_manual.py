"""The snippets in the README and the manual run as they are written."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from tests.service.processes import Launcher, program

ROOT = Path(__file__).parent.parent


def snippets(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    ("page", "printed"),
    [
        ("README.md", "[['road']\n ['pond']] [[1.]\n [1.]]"),
        ("docs/shapes.md", "[[4.]]"),
        ("docs/python.md", "[["),
        ("docs/surfaces.md", "[0. 0. 1.] [0.25 0.5  0.25] 20.0\n[[0.0, 0.0, 1.0]]\n[-0.25, -0.5, -0.25]"),
        (
            "docs/queries.md",
            "[[0 1]] [[1. 4.]]\n[8. 1.] [8. 0.]\n[[1 2]] [0.5]\n[['port', 'shop'], ['port']]\n"
            "[['port', 'shop'], ['port', 'shop']]\n[['east']] [[90.]] [[1]]",
        ),
        ("docs/edits.md", "[['c']]\n[{'type': 'point', 'at': [5.0, 0.0], 'id': 'b'"),
    ],
)
def test_the_python_snippets_print_what_they_say(page, printed, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("snippet.py").write_text("\n".join(snippets(page, "python")))
    runpy.run_path("snippet.py")
    assert printed in capsys.readouterr().out


def test_the_readmes_commands_work_against_the_demo_server(tmp_path):
    program("curl")
    launch = Launcher(tmp_path)
    try:
        server = launch.server(demo=True)
        script = "\n".join(snippets("README.md", "sh") + snippets("docs/edits.md", "sh")).replace(
            "localhost:8000", f"127.0.0.1:{server.port}"
        )
        variables = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "no_proxy": "*"}
        printed = subprocess.check_output(["bash", "-ec", script], cwd=tmp_path, env=variables, text=True)
    finally:
        launch.close()
    assert '"ids":[["road-' in printed
    assert re.search(r"van.*Main St.*,111\.06", printed)
    assert '"ids":[["Main St"]],"distances":[[111.06' in printed
    assert re.search(r'"revision":2,.*"ids":\[\["cab"\]\]', printed)


def test_every_link_leads_to_a_file_and_a_heading():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings], f"{page.name}: {anchor}"
