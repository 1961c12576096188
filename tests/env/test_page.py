"""The replay page and the notebook still, most of it in headless Chromium."""

import os
import re
import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from driver import games, script
from hypothesis import given
from patience import PATIENCE
from tables import FOUR_SUIT, LIGHT, TWO_SUIT, run, small_game, table

from spider_gym import Event, Game, Record
from spider_gym.render.page import Critic, Opinion, framed, replay_page

WON = Record.from_text((Path(__file__).parents[1] / "samples/records/format-1-deal.txt").read_bytes())
OFFLINE = "--disable-gpu --disable-quic --no-first-run --disable-background-networking"
OFFLINE += " --disable-component-update --disable-sync"

# What the browser shows: each pile's cards from the one behind to the one in front, with their heights.
PILES = """() => {
  const box = document.getElementById("table").getBoundingClientRect(), unit = box.width / 832;
  const piles = Array.from({length: 10}, () => []);
  const layer = (card) => Number(card.style.zIndex);
  for (const card of [...document.querySelectorAll(".card")].sort((a, b) => layer(a) - layer(b))) {
    const {x, y} = card.getBoundingClientRect(), top = (y - box.y) / unit;
    const name = card.textContent.trim() + (card.querySelector("use")?.getAttribute("href")[1] ?? "?");
    if (top + 96 <= table.tray) piles[Math.round(((x - box.x) / unit - 16) / 81)].push([name, top]);
  }
  return piles;
}"""


@given(games())
def test_no_unseen_card_is_in_the_still(game):
    assert game._repr_html_() == game.view().sample(1)._repr_html_() == game.view()._repr_html_()


def test_a_page_holds_only_the_cards_that_its_moves_show():
    start = Game(LIGHT, WON.start).to_text()
    *_, end = Record(LIGHT, start, WON.actions[:5]).games()
    # The twin looks the same to a player of these five moves, but has other unseen cards.
    twin = end.view().sample(1)
    lines = start.splitlines()
    for pile, cards in enumerate(twin.piles):
        words = lines[pile].split()
        unseen = [card.text(False) for card in cards if not card.seen]
        lines[pile] = " ".join(words[:2] + unseen + words[2 + len(unseen) :])
    other = "\n".join(lines[:10] + twin.to_text().splitlines()[10:15])
    assert Game.from_text(other).key() != Game.from_text(start).key()
    pages = {Record(LIGHT, text, WON.actions[:5]).to_html() for text in (start, other)}
    assert len(pages) == 1


def test_the_still_needs_no_script_or_style_sheet():
    html = table("[?] (10H) 7S", rules=TWO_SUIT)._repr_html_()
    assert set(re.findall(r"<(\w+)", html)) == {"table", "tr", "td", "div", "b"}
    assert re.findall("<b>(.*?)</b>", html.replace("\ufe0e", ""))[3:6] == ["", "(10♥)", "7♠"]


def test_a_page_is_small():
    assert len(WON.to_html()) < 50_000


@pytest.fixture(scope="module")
def browser():
    chromium = os.environ.get("CHROMIUM") or next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no chromium on PATH, and CHROMIUM is not set")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=OFFLINE.split(), timeout=1000 * PATIENCE
        )


@pytest.fixture
def show(browser, tmp_path):
    """Yield a function that opens HTML from a file. The page may raise no error and request nothing."""
    page, trouble = browser.new_page(reduced_motion="reduce"), []
    page.set_default_timeout(1000 * PATIENCE)
    page.on("pageerror", trouble.append)
    page.on("console", trouble.append)
    page.on("request", lambda request: request.url.endswith("/page.html") or trouble.append(request.url))

    def open_page(html):
        (tmp_path / "page.html").write_text(html, "utf-8")
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield open_page
    page.close()
    assert not trouble


def eventful():
    """Return the record of a short game in which a completed run is undone, and cards are remembered."""
    for seed in range(100):
        game = small_game(FOUR_SUIT, np.random.default_rng(seed))
        record = Record(FOUR_SUIT, game.to_text(), script(game, seed, 70))
        if any(game.step(action).events[Event.COMPLETED] < 0 for action in record.actions):
            return record
    raise AssertionError("no such game")


def expect_piles(page, game):
    shown = page.evaluate(PILES)
    names = [[card.text() if card.seen else "?" for card in pile] for pile in game.view().piles]
    assert [[re.sub(r"\)(.)", r"\1)", name) for name, _ in pile] for pile in shown] == names
    for pile in shown:
        assert all(b - a > (3.9 if name == "?" else 12.9) for (name, a), (_, b) in pairwise(pile))


@pytest.mark.slow
def test_the_page_shows_what_the_engine_has_at_each_step(show):
    record = eventful()
    page, played = show(record.to_html()), list(record.games())
    assert page.locator("#moves li").count() == len(played)
    assert page.locator("#moves span.bad").count() == len(record.illegal)
    for game in played:
        expect_piles(page, game)
        assert page.inner_text("#score") == f"{game.score:,}"
        page.keyboard.press("ArrowRight")


@pytest.mark.slow
def test_the_tallest_pile_fits(show):
    game = table(" ".join([run(13, 4)] * 8), "3")
    expect_piles(show(Record(LIGHT, game.to_text()).to_html()), game)


@pytest.mark.slow
def test_slider_keys_buttons_list_and_curve(show):
    page, played = show(WON.to_html()), list(WON.games())

    def expect(step):
        assert (page.inner_text("#count"), page.input_value("#slider")) == (f"{step} of 100", str(step))
        assert page.locator("#moves [aria-current] small").text_content() == str(step or "")
        assert page.is_visible("#ending") == (step == 100)
        expect_piles(page, played[step])

    page.fill("#slider", "52")
    expect(52)
    for key, step in (("ArrowLeft", 51), ("PageDown", 61), ("End", 100), ("ArrowRight", 100), ("Home", 0)):
        page.keyboard.press(key)
        expect(step)
    for selector, step in (("#last", 100), ("#back", 99), ("#first", 0), ("#next", 1), ("#scores", 50)):
        page.click(selector)
        expect(step)
    page.locator("#moves li").nth(47).click()
    expect(47)
    assert page.inner_text("#caption") == "deal packet 1"
    heights = [
        float(point.split(",")[1]) for point in page.get_attribute("#scores polyline", "points").split()
    ]
    assert heights == pytest.approx([100 - 100 * game.score / WON.score for game in played])


@pytest.mark.slow
def test_nothing_is_cut_off_on_a_phone(show):
    page = show(WON.to_html())
    page.set_viewport_size({"width": 320, "height": 600})
    page.keyboard.press("End")
    game = page.locator(".game").bounding_box()
    for selector in ("#clock", "#caption", "#speed", "#ending"):
        box = page.locator(selector).bounding_box()
        assert game["x"] <= box["x"] < box["x"] + box["width"] <= game["x"] + game["width"] <= 320


@pytest.mark.slow
def test_play_and_pause(show):
    page = show(WON.to_html())
    page.clock.install(time=0)
    page.clock.pause_at(3600)
    page.click("#play")
    page.clock.run_for(2100)
    assert page.inner_text("#count") == "5 of 100"
    page.keyboard.press("Space")
    page.clock.run_for(5000)
    assert page.inner_text("#count") == "5 of 100"
    page.fill("#slider", "95")
    page.select_option("#speed", "10")
    page.click("#play")
    page.clock.run_for(500)
    assert (page.inner_text("#count"), page.get_attribute("#play", "aria-pressed")) == ("100 of 100", "false")


@pytest.mark.slow
def test_two_replays_in_a_notebook_keep_apart_and_names_stay_text(show):
    name = '</title></iframe><script>alert("$data")</script><img src=x> &amp; Zoë ' + "w" * 200
    record = Record(LIGHT, WON.start, WON.actions[:5], player=name)
    critic = Critic(name, lambda view: Opinion({view.legal_actions()[0]: 0.75}, True, view.time / 4))
    page = show(framed(replay_page(record, critic), name) + WON._repr_html_() + Game(deal=7)._repr_html_())
    first, second = page.frames[1:]
    first.click("#table")
    page.keyboard.press("ArrowRight")
    assert (first.inner_text("#count"), second.inner_text("#count")) == ("1 of 5", "0 of 100")
    assert first.text_content("h1").endswith(name)
    assert first.text_content("#critic h2 span") == name
    assert (first.inner_text("#choices li > b"), first.inner_text("#value")) == ("75%", "0.25")
    assert second.is_hidden("#critic")
    for width in (1100, 340):
        page.set_viewport_size({"width": width, "height": 700})
        first.wait_for_function(
            "width => { const all = document.documentElement;"
            "return Math.abs(innerWidth - width) < 40"
            "&& all.scrollWidth <= innerWidth && all.scrollHeight <= innerHeight }",
            arg=width,
        )
