import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

from strop._command import PROGRAM

CHART = Path(__file__).parents[2] / "bench" / "chart.py"


def test_the_chart_gives_the_geometric_mean_of_verified_rows(tmp_path):
    workload, results = tmp_path / "conv.csv", tmp_path / "results.json"
    workload.write_text("c,h,w,k,r,s\n8,4,4,8,1,1\n8,4,4,8,3,3\n")
    command = [PROGRAM, "bench", workload, "--device", "cpu", "--engines", "native", "--json"]
    benchmark = json.loads(subprocess.check_output(command)) | {"model": "A <card>"}
    for row, ratio in zip(benchmark["rows"], (0.5, 8), strict=True):
        row.update(peer_kernel="cudnn:engine=1", peer_us=ratio * row["us"])

    def draw():
        results.write_text(json.dumps(benchmark))
        return subprocess.run([sys.executable, CHART, results], capture_output=True, check=False)

    picture = ElementTree.fromstring(draw().stdout)
    texts = ["".join(text.itertext()) for text in picture.findall("{*}text")]
    assert texts[0].endswith("on A <card>")
    assert {"Convolution vs cuDNN", "2.00×"} <= set(texts)
    assert len(picture.findall("{*}circle")) == 2

    benchmark["rows"][1]["verified"] = False
    assert b"row2 is not verified" in draw().stderr
