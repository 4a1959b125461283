import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.usefixtures("database")
def test_the_samples_run(capsys, monkeypatch, tmp_path):
    pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    names = {}
    for page in [
        *(ROOT / "docs" / f"{name}.md" for name in ("python", "search", "formats", "quantised")),
        ROOT / "README.md",
    ]:
        text = page.read_text("utf-8")
        for sample in re.finditer(r"```python\n(.*?)```", text, re.DOTALL):
            exec(compile("\n" * text.count("\n", 0, sample.start(1)) + sample[1], page, "exec"), names)
    assert "Strop took 1 of 1 convolutions and linears\n  1 x conv+batch_norm+relu" in capsys.readouterr().out


def test_every_link_leads_somewhere():
    def prose(page):
        return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)

    def anchors(page):
        headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
        return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}

    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", prose(page)):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            assert not anchor or anchor in anchors(target), (page.name, file, anchor)
