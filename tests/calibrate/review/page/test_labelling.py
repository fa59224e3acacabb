"""Labelling visits, and taking it back."""

import pytest

from ood_edge.calibrate.data.formats import read_samples
from ood_edge.calibrate.review import Answer, Review, export_labels
from ood_edge.runtime import Guess
from ood_edge.runtime.labels import OtherSpecies
from ood_edge.runtime.results.row import Flaw
from tests.calibrate.review.cards import Card

expect = pytest.importorskip("playwright.sync_api").expect


def test_one_key_labels_a_group_less_what_is_left_out(card, open_page):
    card.add("mild.jpg", look=1, score=1.5, reasons=("low_confidence",))
    for name, score in (("a.jpg", 5), ("b.jpg", 4), ("c.jpg", 3)):
        card.add(name, score=score)
    tab = open_page()
    assert "unlike what the model was trained on" in tab.text("#why")
    assert tab.text("#score") == "Strangeness 5.00, threshold 1.00"
    assert tab.text("#guesses") == "cat 70% dog 20%"

    tab.press("ArrowRight", "Shift+X", "ArrowRight", "x")
    tab.name("pine marten")
    assert card.saved() == {"a.jpg": "pine marten", "c.jpg": "pine marten"}
    assert "b.jpg" in tab.text("#source")
    tab.press("2")
    assert "torn between" in tab.text("#why")
    tab.press("3")
    assert (card.saved()["b.jpg"], card.saved()["mild.jpg"]) == ("dog", "pine marten")
    assert "Nothing is waiting" in tab.text("#finished")

    tab.reload()
    tab.press("u", "Control+z")
    assert card.saved() == {"a.jpg": "pine marten", "c.jpg": "pine marten"}
    tab.press("u")
    assert tab.text("#progress") == "0 of 4 frames done"
    assert "marten" not in tab.text("#classes")


def test_a_visit_takes_a_count_and_a_second_species_and_a_frame_its_own_label(card, open_page):
    card.add_visit("a", ["deer", "boar", "empty", "deer"], accepted=(1, 2), score=9)
    card.add_visit("b", ["deer"])
    tab = open_page()
    assert tab("#strip .note").all_inner_texts() == ["", "boar", "none found", ""]
    tab.press(",", "f", "e", "+", "+")
    tab.name("crow", key="a")
    tab.page.get_by_label("Count of crow").fill("4")
    tab.press("Enter", "2")
    labels = card.labels()
    assert card.saved() == {"a0": "deer", "a1": "deer", "a2": "deer", "a3": "empty", "b0": "deer"}
    assert (labels["a1"].count, labels["a1"].others) == (3, (OtherSpecies("crow", 4),))
    assert (labels["b0"].count, labels["b0"].others, labels["a2"].unseen) == (None, (), True)


def test_quick_presses_all_count_while_a_labelled_visit_is_being_saved(card, open_page):
    card.add_visit("a", ["deer", "deer"])
    tab = open_page()
    tab.name("deer")
    tab.press("ArrowUp")
    tab.page.evaluate(
        """() => [..."++++"].forEach((key) =>
            document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true })))"""
    )
    tab("#message").get_by_text("deer \N{MULTIPLICATION SIGN}5").wait_for()
    assert card.labels()["a0"].count == 5


def test_frames_with_no_find_are_offered_after_their_visit_and_reach_the_export(card, open_page):
    card.add_visit("a", ["animal", "empty", "empty", "empty"], reasons=("untrained",))
    tab = open_page()
    tab.name("deer")
    assert "3 frames could do with a label" in tab.text("#finished")
    assert "ood-edge build" in tab.text("#finished")
    assert not any(word in tab.text("#finished") for word in ("audit", "accepted"))
    tab.click("Label those frames too")
    assert tab.ticks() == [True] * 3
    assert tab(".caption").all_inner_texts() == ["visit: deer"] * 3
    tab.press("x", "e", "1")
    export_labels(card.results, output := card.results.with_name("out.csv"))
    samples = read_samples(output)
    assert sorted(sample.label for sample in samples) == ["deer", "deer", "empty", "empty"]
    assert all(sample.audited for sample in samples)


def test_one_key_names_no_frames_of_visits_of_different_species(card, open_page):
    species = {"a": "boar", "b": "deer", "c": "fox", "d": "fox"}
    answers = {card.add_visit(v, [one, "empty"]): Answer(one) for v, one in species.items()}
    with Review(card.results) as review:
        review.label(answers)
    before = card.labels()
    tab = open_page()
    tab.click("Label those frames too")
    tab.press("1")
    assert "different species" in tab.text("#message")
    assert card.labels() == before
    tab.press("ArrowLeft", "o", "e")
    assert tab.ticks() == [False] * 4
    tab.press("1")
    assert tab.text("#message") == "Saved 1 frame as boar."
    tab.press("Enter")
    assert tab.text("#message") == "Saved 1 frame as deer."
    assert [card.saved()[f"{v}1"] for v in species] == ["boar", "deer", "fox", "empty"]
    tab.choose("by_frame", "Visits")
    tab.choose("status", "Labelled")
    tab.choose("species", "fox")
    assert tab(".caption").all_inner_texts() == ["✓ fox"] * 2


def test_a_count_is_saved_at_once_on_a_labelled_visit_and_warned_of_on_another(card, open_page):
    card.add_visit("a", ["deer", "deer"])
    tab = open_page()
    tab.press("+", "ArrowDown")
    assert "Not saved" in tab.text("#finished")
    tab.click("Export")
    assert "Not saved" in tab.text("dialog")
    tab.click("Show what is not saved")
    tab.press("Enter")
    assert (card.labels()["a0"].count, tab(".unsaved").count()) == (2, 0)

    tab.press("ArrowUp", ".", "f")
    tab.name("fox")
    tab.page.get_by_label("Count", exact=True).fill("3")
    tab.press("Enter")
    tab.name("crow", key="a")
    assert (card.saved(), card.labels()["a0"].count) == ({"a0": "deer", "a1": "fox"}, 3)
    assert tab.text(".caption") == "✓ deer \N{MULTIPLICATION SIGN}3 + fox + crow"
    tab.press("u", "u")
    assert (card.labels()["a0"].count, card.labels()["a0"].others) == (2, ())


@pytest.mark.parametrize("fields", [{}, {"detections": ()}], ids=["class", "E"])
def test_a_double_click_or_press_saves_once(card, open_page, fields):
    for number in range(3):
        card.add(f"{number}.jpg", look=number, score=9 - number, **fields)
    tab = open_page()
    tab.button("Empty" if fields else "cat").hover()
    for clicks in (1, 2):  # However slow the double click is.
        tab.page.mouse.down(click_count=clicks)
        tab.page.mouse.up(click_count=clicks)
        tab.wait()
    assert list(card.saved()) == ["0.jpg"]
    tab.page.evaluate("""() => new Promise((done) => {
        const press = () => document.body.dispatchEvent(
            new KeyboardEvent("keydown", {key: "e", bubbles: true}));
        const isSaved = () => source.textContent.includes("2.jpg") && message.textContent;
        const watcher = new MutationObserver(() => {
            if (isSaved()) [watcher.disconnect(), press(), done()];
        });
        watcher.observe(document.body, {subtree: true, characterData: true, childList: true});
        press();
    })""")
    tab.wait()
    assert list(card.saved()) == ["0.jpg", "1.jpg"]


def test_a_key_keeps_its_class(card, open_page):
    def add(name, number):
        guesses = Guess(f"class {number:02}", 1.0), Guess("class 00", 0.0)
        card.add(name, look=len(card.rows), label=guesses[0].label, top_labels=guesses)

    for number in range(12):
        add(f"{number}.jpg", number)
    tab = open_page()
    assert all(f"class {number:02}" in tab.text("#classes") for number in range(12))
    keyed = tab("#classes button:has(kbd)")
    keys = keyed.all_inner_texts()
    tab.name("class 11")
    tab.name("marten")
    for number in range(3):  # It becomes the commonest.
        add(f"late-{number}.jpg", 10)
    tab.press("r")
    assert keyed.all_inner_texts() == keys
    tab.reload()
    assert keyed.all_inner_texts() == keys

    tab.click("Classes")
    tab.page.get_by_label("Key of marten").select_option("1")
    tab.reload()
    tab.press("1")
    assert sorted(card.saved().values()) == ["class 11", "marten", "marten"]


def test_a_key_keeps_its_class_in_the_next_results_file(card, open_page, serve, tmp_path):
    card.add("a.jpg")
    tab = open_page()
    (tmp_path / "season").mkdir()
    season = Card(tmp_path / "season")
    season.add("a.jpg", label="ant", top_labels=(Guess("ant", 0.7), Guess("dog", 0.2)))
    assert "1 cat 2 dog" in tab.text("#classes")
    stored = tab.page.evaluate("() => ({...localStorage})")
    tab.page.goto(serve(season.results))  # Its port differs, so it is given the first one's store.
    tab.wait()
    tab.page.evaluate(
        "(stored) => (localStorage.clear(), Object.assign(localStorage, stored))", stored
    )
    tab.reload()
    shown = tab.text("#classes")
    tab.page.evaluate("() => localStorage.clear()")
    assert "2 dog 3 ant" in shown


def test_a_stale_tab_is_told_and_changes_nothing(card, open_page):
    for number in range(3):
        card.add(f"{number}.jpg", look=number, score=9 - number)
    first, second = open_page(), open_page(locale="en")
    first.press("1")
    second.press("2")
    assert "Another tab has changed this" in second.text("#message")
    assert (card.saved(), second.text("#why")) == ({"0.jpg": "cat"}, "You said: cat.")
    second.press("ArrowDown", "2")
    first.press("u")
    assert "nothing was taken back" in first.text("#message")
    assert card.saved() == {"0.jpg": "cat", "1.jpg": "dog"}


def test_ticks_stay_and_are_undone_before_earlier_labels(card, open_page):
    for number, look in enumerate((0, 1, 1, 1, 2)):
        card.add(f"{number}.jpg", look=look, score=9 - number)
    tab = open_page()
    tab.press("1", "x", "ArrowRight", "x", "ArrowDown", "ArrowUp")
    assert tab.ticks() == [False, False, True]
    tab.press("u")
    assert (tab.ticks(), card.saved()) == ([False, True, True], {"0.jpg": "cat"})
    tab.press("2", "u")
    assert (tab.ticks(), card.saved()) == ([False, True, True], {"0.jpg": "cat"})


def test_names_are_completed_and_can_be_found_renamed_and_merged(card, open_page):
    for number in range(4):
        guesses = Guess("elk", 0.5), Guess("striped_skunk", 0.4)
        card.add(f"{number}", look=number, score=9 - number, label="elk", top_labels=guesses)
    tab = open_page()
    tab.press("n")
    tab.page.keyboard.insert_text("stripd skunk")
    expect(tab("#options button")).to_have_text(
        ["New class “stripd skunk”", "Did you mean striped_skunk?"]
    )
    tab.click("Cancel")
    for typed in ("el", "Striped skunk", "wapiti", "cayote"):
        tab.name(typed)
    assert list(card.saved().values()) == ["elk", "striped_skunk", "wapiti", "cayote"]

    tab.click("Classes")
    for old, typed in (("cayote", "coyote"), ("wapiti", "el")):
        tab(f"tr:has-text('{old}')").get_by_text("Rename or merge").click()
        tab.page.keyboard.insert_text(typed)
        tab.press("Enter")
    assert list(card.saved().values()) == ["elk", "striped_skunk", "elk", "coyote"]
    tab("tr:has-text('elk')").get_by_text("Show").click()
    tab.wait()
    assert tab(".tile .caption").all_inner_texts() == ["✓ elk", "✓ elk"]
    assert "4 coyote" in tab.text("#classes")
    tab.press("u")
    assert card.saved()["2"] == "wapiti"


def test_a_stopped_part_shows_its_flaw_and_is_called_good_only_by_itself(card, open_page):
    for number in range(3):
        flaws = (Flaw((150, 20, 160, 30), 12),)
        card.add(f"{number}", label="good", top_labels=(Guess("good", 1.0),), flaws=flaws)
    tab = open_page()
    assert tab.text("#guesses") == "Flaws: 12.0"
    assert "good" not in tab.text("main")
    flaw, tile = (tab(name).first.bounding_box() for name in (".tile .flaw", ".tile .fitted"))
    assert flaw["width"] / tile["width"] == pytest.approx(1 / 3, abs=0.02)
    tab.press("Enter", "Shift+Enter", "e")
    assert card.saved() == {}
    tab.press("1")
    tab.name("gouge")
    assert card.saved() == {"0": "good", "1": "gouge", "2": "gouge"}


def test_names_stay_text_and_frames_with_no_picture_get_no_label(card, open_page):
    markup = "<img src=x onerror=alert(1)><b>"
    card.add(f"{markup}\udcff.jpg", score=9, event=markup, camera=f"{markup}\udcff")
    card.add("gone.jpg", score=8)
    card.add("reused.jpg", score=7)
    (card.folder / "gone.jpg").rename(card.folder / "reused.jpg")
    tab = open_page()
    assert markup in tab.text("#source")
    tab.name(markup)
    assert list(card.saved().values()) == [markup]
    assert markup in tab.text("#classes")
    assert tab("b, img[src=x]").count() == 0
    assert "Mount the card" in tab.text("#placeholder")
    tab.press("ArrowRight", "1")
    assert "has changed since it was scored" in tab.text("#placeholder")
    assert "takes no label" in tab.text("#message")
    tab.press("Shift+C")
    assert list(card.saved().values()) == [markup, None, None]
    tab.choose("status", "Everything")
    tab("select[name=camera]").select_option(index=1)
    expect(tab("#matching")).to_have_text("1 frame")


def test_rows_that_run_appends_are_offered_and_a_failed_save_is_shown(card, open_page):
    card.add("a.jpg")
    card.add("b.jpg", look=1)
    tab = open_page()
    card.add("late.jpg", look=2, score=9)
    with card.results.open("ab") as file:
        file.write(b'{"schema": 1, "id": "half')
    tab.press("1")
    tab.click("Load new results")
    assert "late.jpg" in tab.text("#source")
    tab.page.evaluate("() => { window.fetch = () => Promise.reject(new TypeError()); }")
    tab.press("1")
    assert "does not answer" in tab.text("#message")
    assert tab.text("#progress") == "1 of 3 frames done"


def test_a_finished_page_takes_new_rows_by_itself(card, open_page):
    card.add("fine.jpg", status="accept")
    tab = open_page()
    assert "Nothing is waiting" in tab.text("#finished")
    card.add("late.jpg")
    expect(tab("#source")).to_contain_text("late.jpg")
