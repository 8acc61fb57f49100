"""The report, in a real browser."""

import os
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

import es_mpi
from es_mpi.analysis import report as reporting
from es_mpi.analysis.runs import Record
from tests.analysis.helpers import command, edit, scored
from tests.support import FIXTURES

pytestmark = pytest.mark.slow
HOSTILE = "<script>document.title='ran'<img src=x onerror=alert(1)>"
# Evaluations after 0, 32, 64 and 96 steps, of three seeds. Lower is better.
SWEEP = {
    0.5: [[90, 40, 9, 8], [90, 50, 20, 7], [90, 60, 30, 20]],
    2.0: [[90, 1, 3, 1], [90, 2, 4, 2], [90, 30, 3, 3]],
    10.0: [[90, 95, 99, 100], [90, 80, 90, 120], [90, 9, 90, 110]],
}
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1200,900"
)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    with chdir(folder):
        for sigma, runs in SWEEP.items():
            for seed, scores in enumerate(runs):
                name = HOSTILE if (sigma, seed) == (10, 2) else f"sigma{sigma}/seed{seed}"
                scored(name, scores, seed=seed, search__sigma=sigma, problem__minimize=True)
                shares = {"evaluating": 600, "waiting": 300, "rebuilding": 180, "writing": 120}
                edit(name, {f"generations/seconds_{phase}": each for phase, each in shares.items()})
                edit(name, {"launches/0@seconds": 3600.0})
        edit(HOSTILE, {"launches/0@status": "failed", "launches/0@reason": f"</td></script>{HOSTILE}"})
        command("report", ".", "--out", "report.html", "--target", 10)
    return folder / "report.html"


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or pytest.skip("no chromium")
    for flag in FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    service = webdriver.ChromeService(shutil.which("chromedriver") or pytest.skip("no chromedriver"))
    with webdriver.Chrome(options, service) as driver:
        yield driver


@pytest.fixture
def page(browser, report):
    browser.get(report.as_uri())
    yield browser
    assert browser.get_log("browser") == []  # a script's error, or anything that the page tried to fetch


def find(page, selector):
    return page.find_elements(By.CSS_SELECTOR, selector)


def sweep_table(page):
    return [[cell.text for cell in find(row, "td")] for row in find(page, ".sweep tbody tr")]


def test_every_picture_shows_and_nothing_lies_outside_the_page(page):
    assert [image.get_property("naturalWidth") > 500 for image in find(page, "img")] == [True] * (4 + 9)
    links = [
        each.get_dom_attribute("src") or each.get_dom_attribute("href")
        for each in find(page, "[src], [href]")
    ]
    assert all(link.startswith(("data:", "#")) for link in links)


def test_the_sweep_puts_the_winner_first_with_steps_to_the_target(page):
    assert sweep_table(page) == [
        ["2.0", "3", "2\n1 to 3", "2\n1 to 3", "3 of 3", "32\n32 to 64", "3"],
        ["0.5", "3", "8\n7 to 20", "8\n7 to 20", "2 of 3", "96\n96 to never", "3"],
        ["10.0", "3", "110\n100 to 120", "80\n9 to 90", "1 of 3", "never\n32 to never", "3"],
    ]


def test_a_click_on_a_heading_sorts_by_number_and_a_second_reverses(page):
    headings = {heading.text: heading for heading in find(page, ".sweep th")}
    for name, order in (
        ("search.sigma", ["0.5", "2.0", "10.0"]),
        ("search.sigma", ["10.0", "2.0", "0.5"]),
        ("best value", ["2.0", "0.5", "10.0"]),
        ("best value", ["10.0", "0.5", "2.0"]),
        ("calls to 10", ["2.0", "0.5", "10.0"]),
    ):
        headings[name].click()
        assert [row[0] for row in sweep_table(page)] == order


def test_the_tabs_choose_the_axis(page):
    find(page, ".tabs button")[3].click()
    shown = [image.get_attribute("alt") for image in find(page, ".comparison img") if image.is_displayed()]
    assert shown == ["evaluation value (lower is better) against core-hours"]


def test_time_is_split_by_phase(page):
    shares = ["evaluating 50%", "waiting 25%", "rebuilding 15%", "writing 10%", "other 0%"]
    assert [each.text for each in find(page, "#time li")] == shares


def test_a_run_named_script_stays_text(page):
    assert page.title == "sphere · es-mpi report"
    assert len(find(page, "script")) == 1
    assert f"{HOSTILE} After generation 3: </td></script>{HOSTILE}" in find(page, "#findings")[0].text


def test_a_link_opens_a_run_with_its_launches_and_config(page):
    details = find(page, "details.run")[-1]
    assert "stop.generations" not in details.text
    page.find_element(By.LINK_TEXT, "sigma10.0/seed1").click()
    assert "finished stop.generations" in find(details, ".launches")[0].text
    find(details, ".config summary")[0].click()
    assert "sigma = 10.0" in details.text


def opened(browser):
    """A report on the working directory."""
    command("report", ".", "--out", "report.html")
    browser.get(Path("report.html").absolute().as_uri())
    assert browser.get_log("browser") == []
    return browser


def rows(page, section):
    return [[cell.text for cell in find(row, "td, th")] for row in find(page, f"{section} tr")]


def test_metrics_are_shown_as_sums_or_last_values(browser):
    settings = {"problem.horizon": 4, "stop.generations": 2, "eval.episodes": 4}
    run = es_mpi.train(f"{FIXTURES}/reporting.py:Reporting", "out", settings)
    shown = dict(zip(*rows(opened(browser), ".metrics"), strict=True))
    assert (shown["reward_alive (sum)"], shown["robot.height (last)"]) == ("1", "2")
    assert float(shown["is_success (last)"]) == run.metrics["is_success"][-1].mean()
    assert find(browser, ".metrics img")[0].get_property("naturalWidth") > 500


def test_of_many_runs_the_best_and_one_of_each_finding_are_drawn(browser, monkeypatch):
    monkeypatch.setattr(reporting, "DRAWN_RUNS", 2)
    for seed, score in enumerate([1, 5, 9, 3]):
        scored(f"seed{seed}", [0, score], seed=seed)
    edit("seed0", {"launches/0@status": "failed"})
    details = find(opened(browser), "details.run")
    drawn = {each.get_attribute("id"): bool(find(each, "img")) for each in details}
    assert drawn == {"run-0": True, "run-1": False, "run-2": True, "run-3": False}


def test_a_functions_best_point_is_shown_by_name_with_its_course_and_correlations(browser):
    def cost(p):
        return (p["rate"] - 2) ** 2 + (p["rate"] - p["gain"]) ** 2 + (p["kind"] != HOSTILE)

    ranged = {"lower": 0.1, "upper": 9}
    parameters = {"rate": ranged | {"log": True}, "gain": ranged, "kind": {"choices": ["a", HOSTILE]}}
    settings = {"problem": {"function": cost, "parameters": parameters, "minimize": True}}
    run = es_mpi.train(settings, "out", {"stop.generations": 20})
    shown = {name: cells for name, *cells in rows(opened(browser), ".parameters")}
    expected = [run.best.parameters["gain"], run.spread().deviation[1]]
    assert list(map(float, shown["gain"])) == pytest.approx(expected, rel=0.05)
    assert shown["kind"][0].startswith("<script>")
    assert [image.get_property("naturalWidth") > 500 for image in find(browser, ".parameters img")] == [
        True
    ] * 2


def test_a_fit_shows_its_standard_errors_correlations_residuals_and_warnings(browser):
    x, y = np.arange(6.0), np.array([1.1, 2.9, 5.2, 6.8, 9.1, 11.0])
    parameters = {name: {"lower": -20, "upper": 20, "start": 1} for name in ("slope", "offset", HOSTILE[:9])}

    def line(p):
        return {"residuals": p["slope"] * x + p["offset"] - y}

    es_mpi.train({"problem": {"function": line, "parameters": parameters}}, "out")
    shown = {name: cells for name, *cells in rows(opened(browser), ".parameters")}
    (slope, _), covariance = np.polyfit(x, y, 1, cov=True)
    error = np.sqrt(covariance[0, 0] * 4 / 3)  # the third parameter costs a degree of freedom
    assert list(map(float, shown["slope"][0].split("±"))) == pytest.approx([slope, error], rel=0.02)
    assert "undetermined" in shown[HOSTILE[:9]][0]
    assert f"the data do not determine {HOSTILE[:9]}" in find(browser, "#findings")[0].text
    images = {
        each.get_attribute("alt"): each.get_property("naturalWidth")
        for each in find(browser, ".parameters img")
    }
    assert min(images["The fit and its residuals"], images["The correlations of the estimates"]) > 500


def test_constraints_and_metrics_are_shown_and_an_infeasible_call_reaches_no_target(browser):
    def beam(x):
        return {"value": x[0] + x[1], "constraints": {"stress": 1 - x[0] * x[1]}, "mass": 3 * x[0]}

    problem = {"function": beam, "dim": 2, "lower": 0, "upper": 4, "start": 0.2, "minimize": True}
    run = es_mpi.train({"problem": problem}, "out", {"stop.generations": 30, "stop.reward": 1.9})
    assert run.samples["value"].min() < 1.9
    shown = {name: float(cells[0]) for name, *cells in rows(opened(browser), ".parameters")[1:]}
    assert shown["constraints.stress"] == pytest.approx(1 - shown["x0"] * shown["x1"], abs=1e-6)
    assert shown["mass"] == pytest.approx(3 * shown["x0"])
    assert "0 of 1" in sweep_table(browser)[0]
    assert Record(Path("out/run.h5")).progress[-1] == run.best.value >= 2
