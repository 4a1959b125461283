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
