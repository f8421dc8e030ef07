"""The HTML report, in a real browser where there is one."""

import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image
from studies import planted, save

from jaxau import Analysis, Prediction, Recording
from jaxau.io import Source, write_video
from jaxau.report import write_predictions

NAME = "R&amp;D #1, 50%"


@pytest.fixture(scope="module")
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    program, driver = shutil.which("chromium") or shutil.which("google-chrome"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"performance": "ALL", "browser": "ALL"})
    quiet = ("gpu", "quic", "background-networking", "component-update", "sync", "dev-shm-usage")
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    for flag in ("--headless", "--no-first-run", *(f"--disable-{what}" for what in quiet), *as_root):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


def opened_offline(browser, path):
    """Show a page, and check that it asks for nothing else and that the browser has no complaint."""
    browser.get_log("performance")
    browser.get(path.as_uri())
    messages = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    asked = {m["params"]["request"]["url"] for m in messages if m["method"] == "Network.requestWillBeSent"}
    assert {url for url in asked if not url.startswith("data:")} == {path.as_uri()}
    assert browser.get_log("browser") == []


def test_recordings_that_need_a_look_come_first_and_names_stay_text(browser, tmp_path):
    clear = planted(6, AU12=[(1, 3)])
    lost = clear.assign(AU12=clear.AU12.mask(clear.time > 2))
    study = [Source(save(tmp_path / "a.csv", clear)), Source(save(tmp_path / "b.csv", lost), name=NAME)]
    write_predictions(study, [], tmp_path / "out")
    opened_offline(browser, tmp_path / "out" / "report.html")
    first, second = browser.find_elements("tag name", "details")
    assert first.text.startswith(NAME) and "no face in 66% of frames; 1 cut off" in first.text
    assert not browser.find_elements("tag name", "img") and "AU12" not in second.text
    second.find_element("tag name", "summary").click()
    assert second.find_elements("tag name", "tr")[-1].text.startswith("AU12")
    first.find_element("link text", "timeline").click()
    assert browser.execute_script("return document.images[0].naturalWidth") > 100


def test_thumbnails_show_each_faces_rest_and_events_and_a_picture_says_who_is_who(browser, tmp_path, monkeypatch):
    """Two squares stand for faces. The left one is as bright as its frame is late, and has an event in frames 15-29."""
    frames = np.zeros((40, 64, 160, 3), np.uint8)
    frames[:, 8:56, 8:56], frames[:, 8:56, 104:152, 0] = 6 * np.arange(40)[:, None, None, None], 255
    write_video(tmp_path / "a.mp4", ((number / 10, frame) for number, frame in enumerate(frames)), quality=5)

    def analyse(study, *_):
        for face, left in enumerate((8, 104)):
            recording = Recording.of(np.zeros(30), name=f"a.face{face}", frame=np.arange(10, 40), fps=10)
            phase = np.repeat([0, 1, 2, 3, 0, 0], 5) * (face == 0)
            found = Prediction(phase * 1.0, phase * 1.0, np.eye(4)[phase], rest=0.0, rest_frame=1)
            points = np.tile([[left, 8.0], [left + 48, 56]], (30, 1, 1))
            yield Analysis(study[0], recording, {("AU12", "phase"): found}, {"AU12": "trace"}, points=points)

    monkeypatch.setattr("jaxau.study.predict.analyse", analyse)
    study, out = [Source(tmp_path / "a.mp4", face="all", start=1)], tmp_path / "out"
    assert write_predictions(study, [], out) == [] and "data:image" not in (out / "report.html").read_text()
    assert (np.asarray(Image.open(out / "a.faces.png"))[32, [8, 104]] == (255, 255, 0)).all()
    assert write_predictions(study, [], out, thumbnails=True) == []
    opened_offline(browser, out / "report.html")
    assert "holds pictures of faces" in browser.find_element("tag name", "body").text
    shown = browser.execute_script(
        """return [...document.images].map(image => {
            const pen = new OffscreenCanvas(image.naturalWidth, 112).getContext("2d");
            pen.drawImage(image, 0, 0);
            return [56, 168, 280].filter(x => x < image.naturalWidth).map(x => pen.getImageData(x, 56, 1, 1).data[1]);
        })"""
    )
    assert [[round(green / 6) for green in image] for image in sorted(shown)] == [[0], [11], [17, 22, 27]]
