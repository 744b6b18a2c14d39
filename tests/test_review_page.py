"""The page in chromium, against `annotate --review` in a process of its own."""

import signal
from contextlib import ExitStack

import numpy as np
import pytest
from browser import chromium, have_chromium, review_server, settle
from scenes import sweep
from selenium.webdriver import ActionChains, Keys

from eetdeploy.events.label_sources import Source
from eetdeploy.events.window_file import read_windows, write_windows

pytestmark = pytest.mark.skipif(not have_chromium(), reason="chromium and chromedriver are not installed")
MARKUP = "<img src=x onerror=alert(1)><b>"


@pytest.fixture(scope="module")
def driver():
    with chromium() as driver:
        yield driver


class Page:
    def __init__(self, driver, path, stack):
        self.driver, self.path, self.stack = driver, path, stack
        self.start()

    def start(self):
        self.process, address = self.stack.enter_context(review_server(self.path, "--out", self.path))
        self.driver.get(address)
        settle(self.driver)

    def find(self, selector):
        return self.driver.find_elements("css selector", selector)

    def text(self, name):
        return self.find(f"#{name}")[0].text

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()
        settle(self.driver)

    def click(self, element, x=0, y=0):
        ActionChains(self.driver, duration=0).move_to_element_with_offset(element, x, y).click().perform()
        settle(self.driver)

    @property
    def index(self):
        return int(self.text("caption").split()[1])

    @property
    def file(self):
        return read_windows(self.path)


@pytest.fixture
def page(driver, tmp_path):
    path = tmp_path / f"{MARKUP}.h5"
    write_windows(path, sweep(30, user=MARKUP)[0])
    with ExitStack() as stack:
        yield Page(driver, path, stack)


def test_accept_move_undo_reload_and_kill(page, cli):
    proposed = page.file
    first, second, third, fourth, fifth = np.argsort(proposed.quality, kind="stable")[:5]
    assert (page.index, page.text("progress")) == (first, "0 of 30 reviewed")

    page.press(Keys.ENTER)
    assert page.text("status") == f"Saved: window {first} accepted."
    assert page.file.source[first] == Source.ACCEPTED
    assert np.array_equal(page.file.center, proposed.center)

    page.press(Keys.RIGHT, Keys.RIGHT, Keys.UP)
    assert (page.index, page.file.source[second]) == (second, Source.CORRECTED)
    assert page.file.center[second] - proposed.center[second] == pytest.approx([2, -1], abs=1e-4)

    page.press("uuu")
    assert page.file.source[second] == Source.PROPOSED
    assert np.array_equal(page.file.center, proposed.center)

    # The ROI is 157 px wide, and its middle is at 178, 124.5.
    roi = page.find("#stage .roi")[0]
    page.click(roi, round(roi.rect["width"] * 20 / 157), 0)
    assert page.file.center[second] == pytest.approx([198, 124.5], abs=0.6)

    page.press("arh")
    decided = page.file
    assert decided.source[[second, third, fourth]].tolist() == [Source.CORRECTED, Source.REJECTED, Source.CORRECTED]
    assert (decided.labelled[[third, fourth]].tolist(), decided.visible[[third, fourth]].tolist()) == ([0, 0], [1, 0])

    page.driver.refresh()
    settle(page.driver)
    assert (page.index, page.text("progress")) == (fifth, "4 of 30 reviewed")
    assert np.array_equal(page.file.source, decided.source)
    page.press("u")
    assert (page.index, page.file.source[fourth], page.file.visible[fourth]) == (fourth, Source.PROPOSED, 1)
    page.press("h")

    cli.refuses("annotate", page.path, "--review", "--no-browser", naming="another command")
    page.process.kill()
    page.process.wait()
    page.press("a")
    assert page.text("status").startswith("Not saved")
    assert page.text("progress") == "4 of 30 reviewed"
    for name in ("center", "visible", "source"):
        np.testing.assert_array_equal(getattr(page.file, name), getattr(decided, name))

    page.start()
    assert (page.index, page.text("progress")) == (fifth, "4 of 30 reviewed")
    page.press("a")
    page.process.send_signal(signal.SIGINT)
    assert page.process.wait(60) == 0
    assert page.file.source[fifth] == Source.ACCEPTED


def test_the_sheet_accepts_all_but_those_left_out(page):
    page.press("s")
    tiles = page.find("#sheet .tile")
    shown = [int(tile.get_attribute("data-index")) for tile in tiles]
    assert shown == np.argsort(page.file.quality, kind="stable")[:24].tolist()
    page.click(tiles[3])
    page.press("w")
    page.press(Keys.ENTER)
    assert np.flatnonzero(page.file.source == Source.ACCEPTED).tolist() == sorted(shown[:3] + shown[4:])
    assert len(page.find("#sheet .tile")) == 7
    page.press("u")
    assert (page.file.source == Source.PROPOSED).all()


def test_the_page_shows_the_window_among_its_neighbours_and_names_as_text(page):
    assert (page.text("name"), page.text("about")) == (f"{MARKUP}.h5", f"user {MARKUP}")
    assert not page.find("img, b")
    timeline = page.find("#timeline")[0]
    page.click(timeline, round(timeline.rect["width"] * 5.5 / 30))
    assert page.index == 20
    assert [tile.text for tile in page.find("#strip .tile")][2:5] == ["19 · -5 ms", "20 · 0 ms", "21 · +5 ms"]
    ellipse, roi = (page.find(f"#stage {name}")[0].rect for name in ("ellipse", ".roi"))
    middle = (ellipse["x"] + ellipse["width"] / 2 - roi["x"]) / roi["width"]
    assert 99.5 + 157 * middle == pytest.approx(170, abs=1.5)
    page.press(",")
    assert page.index == 19
    fetched = page.driver.execute_script("return performance.getEntriesByType('resource').map((each) => each.name)")
    assert fetched and all(name.startswith(page.driver.current_url.split("#")[0]) for name in fetched)
    page.find("#finish")[0].click()
    assert page.process.wait(60) == 0
