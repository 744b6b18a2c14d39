from dataclasses import replace
from html.parser import HTMLParser

import eetdeploy

HOSTILE = '<script>alert("$\\frac$")</script>&é'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_the_report_is_self_contained_and_names_stay_text(cli, recordings, tmp_path):
    for number, windows in enumerate(recordings):
        eetdeploy.write_windows(f"windows/{number}.h5", replace(windows, user=HOSTILE) if number == 0 else windows)
    cli.refuses("report", naming="no trained network")
    cli("train", "--data", "windows", "--test-users", HOSTILE, "--epochs", 1)
    cli("report", "--out", "float.html")
    assert "Activations" not in Page(tmp_path / "float.html").text
    cli.refuses("report", "--out", "float.html", naming="--overwrite")

    cli("qat", "--epochs", 1)
    cli("report")
    page = Page(tmp_path / "runs/default/report.html")
    assert f"user {HOSTILE}, window" in page.text
    assert f"{cli('eval', '--json').json['mean_px']:.2f}mean distance" in page.text
    assert not {"script", "link", "a"} & {tag for tag, _ in page.tags}
    pictures = [attributes["src"] for tag, attributes in page.tags if tag == "img"]
    # The distribution, 8 windows, 2 curves, 7 histograms, 2 trade-offs and 2 memory maps.
    assert len(pictures) == 22
    assert all(picture.startswith("data:image/") for picture in pictures)
