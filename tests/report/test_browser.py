"""report.html and gallery.html in a real browser."""

import shutil
from dataclasses import replace

import pytest
from made_up import CPU, NPU, basis, result, study

from npubench.report.figures.draw import draw_figures
from npubench.report.pages import write_pages
from npubench.store.records import Check, Failure, Operator

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
HOSTILE = "</script><img src=x onerror=alert(1)>"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="no Chromium is on the PATH")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as driver:
        yield (launched := driver.chromium.launch(executable_path=CHROMIUM, args=quiet))
        launched.close()


def visit(browser, made, name, folders):
    """The page, away from the study's other files, and all that it asks for or reports."""
    folder = folders.mktemp("report")
    for write in (draw_figures, write_pages):
        write(made, folder)
    alone = shutil.move(folder / name, folders.mktemp("elsewhere"))
    page, events = browser.new_page(), []
    for kind in ("request", "console", "pageerror", "dialog"):
        page.on(kind, lambda event: events.append(getattr(event, "url", event)))
    page.goto(f"file://{alone}")
    return page, events


@pytest.fixture(scope="module")
def opened(browser, tmp_path_factory):
    named = (Operator(name=HOSTILE, op_type="MatMul", on_cpu=False),)
    failed = replace(
        result(NPU, 1, k=8), check=Check(failure=Failure("failed", "It crashed.")), rounds=()
    )
    made = study(
        failed,
        result(CPU, 100, mode="all"),
        result(NPU, 1200, k=1024, operators=named),
        result(NPU, 9),
        formats=["svg"],
    )
    return visit(browser, made, "report.html", tmp_path_factory)


def column(page, title):
    position = page.locator("#cells th").all_inner_texts().index(title) + 1
    return page.locator(
        f"#cells tr[aria-expanded]:visible td:nth-child({position})"
    ).all_inner_texts()


def test_the_table_sorts_by_number_filters_and_opens(opened):
    page, events = opened
    heading = page.get_by_role("button", name="Measured ms")
    heading.click()
    assert column(page, "Measured ms") == ["9.00", "100.0", "1,200", ""]
    heading.click()
    assert column(page, "Measured ms") == ["1,200", "100.0", "9.00", ""]
    page.fill("#filter", "NPU k=1024")
    assert column(page, "Measured ms") == ["1,200"]
    page.locator("#cells tr[aria-expanded]:visible").click()
    inside = page.locator(".inside")
    assert HOSTILE in inside.inner_text()
    assert "Moving inputs and outputs takes 40.0%" in inside.inner_text()
    assert inside.locator("circle").count() == 15
    page.fill("#filter", "failed")
    page.locator("#cells tr[aria-expanded]:visible").press("Enter")
    assert "It crashed." in page.locator(".inside:visible").inner_text()
    assert [event for event in events if not str(event).startswith("data:")] == [page.url]


def test_the_gallery_shows_one_chip_or_all_and_sorts_and_searches(browser, tmp_path_factory):
    sizes = {"small": 2.0, HOSTILE: 30.0, "large": 9.0}
    cells = (result(NPU, ms, name=name, basis=basis(ms=ms)) for name, ms in sizes.items())
    page, events = visit(browser, study(*cells, formats=["svg"]), "gallery.html", tmp_path_factory)
    assert column(page, "Chip") == ["Snapdragon X Elite"] * 3
    page.select_option("#menu", "QCS6490")
    assert column(page, "Measured ms") == [""] * 3
    page.get_by_role("button", name="Predicted ms").click()
    assert column(page, "Model") == ["small", "large", HOSTILE]
    page.select_option("#menu", "All")
    page.fill("#filter", "LARGE snapdragon 8 gen")
    assert {"Snapdragon 8 Gen 3"} <= set(column(page, "Chip"))
    assert set(column(page, "Model")) == {"large"}
    page.locator("#cells tr[aria-expanded]:visible").first.click()
    assert page.locator(".inside circle").count() == 0
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert [event for event in events if not str(event).startswith("data:")] == [page.url]


def test_it_fits_a_phone_and_prints(opened):
    page, _ = opened
    assert page.evaluate(
        "document.images.length && [...document.images].every(i => i.naturalWidth)"
    )
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.set_viewport_size({"width": 718, "height": 1000})
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("section > details:not([open])").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 718
