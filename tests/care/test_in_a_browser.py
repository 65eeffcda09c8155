from contextlib import closing
from datetime import date, timedelta

import polars as pl
import pytest
import time_machine
from axe_playwright_python.sync_playwright import Axe
from helpers import write
from nurses import PASSWORD
from playwright.sync_api import expect
from wards import as_of

from readmit.care.users import add_user


def sign_in(page, url, name):
    page.goto(url)
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Whom to call")).to_be_visible()


def save_call(page, outcome, note="", button="Save the call"):
    page.get_by_role("radio", name=outcome).check()
    if outcome == "Call back":
        page.get_by_label("On which day?").fill(str(date.today() + timedelta(1)))
    page.get_by_label("Note").fill(note)
    page.get_by_role("button", name=button).click()
    expect(page.get_by_role("status")).to_contain_text("is saved")


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_days_work_by_two_nurses_at_once(start, store_url, browser, kind, request):
    team = start(request.getfixturevalue(kind) if kind == "postgresql" else store_url)
    for name in ("ann", "bob"):
        add_user(team.store, name, PASSWORD)
    phone = {"width": 390, "height": 800}
    with team.listening() as url, closing(browser.new_page()) as ann, closing(browser.new_page(viewport=phone)) as bob:
        sign_in(ann, url, "ann"), sign_in(bob, url, "bob")
        first, second = ann.locator("td.patient a:first-child").all_inner_texts()[:2]
        for page in (ann, bob):
            page.get_by_role("button", name=f"Take {first}").first.click()
        expect(bob.get_by_role("alert")).to_have_text("ann has just taken this patient.")
        bob.get_by_role("link", name="Back to the list").click()
        expect(bob.get_by_text("Taken by ann")).to_be_visible()
        bob.get_by_role("button", name=f"Take {second}").first.click()
        save_call(ann, "Reached", "<b>Well</b>")
        save_call(bob, "Call back")
        bob.get_by_role("link", name="Mine 1").click()
        expect(bob.locator("td.patient a:first-child")).to_have_text([second])
        bob.get_by_role("link", name="Done 2").click()
        bob.get_by_role("link", name=first).click()
        expect(bob.get_by_text("<b>Well</b>")).to_be_visible()
        bob.get_by_role("link", name="Correct the call").click()
        save_call(bob, "No answer", button="Save the correction")
        ann.reload()
        expect(ann.locator("tbody tr").first).to_contain_text(first)
        expect(ann.locator("tbody tr").first).to_contain_text("No answer")
        ann.get_by_role("button", name="Sign out").click()
        assert ann.goto(url).status == 401


def test_the_pages_are_accessible_and_fit_a_phone(team, browser):
    add_user(team.store, "ann", PASSWORD)
    first = team.live.snapshot.worklist.table["patient_id"][0]
    with team.listening() as url, closing(browser.new_page(bypass_csp=True)) as page:
        sign_in(page, url, "ann")
        for width in (390, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            for path in ("/", "/?q=a&site=General", f"/patient?id={first}", "/nowhere", "/docs", "/login"):
                page.goto(url + path)
                violations = Axe().run(page).response["violations"]
                assert [each["id"] for each in violations if each["impact"] in ("serious", "critical")] == [], path
                assert page.evaluate("document.documentElement.scrollWidth") <= width, path
            page.goto(url)
            assert page.locator("td.patient").first.bounding_box()["width"] > 180


def test_a_nurses_week_and_a_managers_in_a_browser(ward, browser):
    add_user(ward.team.store, "maria", PASSWORD, is_manager=True)
    with ward.team.listening() as url, closing(browser.new_page(bypass_csp=True)) as page:

        def sign_in(name):
            page.goto(url)
            page.get_by_label("Name").fill(name)
            page.get_by_label("Password").fill(PASSWORD)
            page.keyboard.press("Enter")
            expect(page.get_by_role("heading", name="Whom to call")).to_be_visible()

        def check_the_page():
            for width in (390, 1280):
                page.set_viewport_size({"width": width, "height": 800})
                violations = Axe().run(page).response["violations"]
                assert [each["id"] for each in violations if each["impact"] in ("serious", "critical")] == [], page.url
                assert page.evaluate("document.documentElement.scrollWidth") <= width, page.url

        def open_the_first_of_the_day():
            page.get_by_role("link", name="Last day").click()
            page.get_by_role("button", name="Take").first.click()

        sign_in("ann")
        open_the_first_of_the_day()
        expect(page.get_by_text("Has a ride")).to_be_hidden()
        page.get_by_role("radio", name="No answer").check()
        page.get_by_role("button", name="Save the call").click()
        expect(page.get_by_text("1 attempt so far")).to_be_visible()
        open_the_first_of_the_day()
        page.get_by_text("More:").click()
        for name in ("Spoke to a caregiver", "Needs a clinician", "Has <pills>"):
            page.get_by_label(name).check()
        page.get_by_label("Next call").fill("2024-07-05")
        page.get_by_label("Note").fill("Dizzy")
        check_the_page()
        page.get_by_role("button", name="Save the call").click()
        expect(page.locator(".referrals")).to_contain_text("Dizzy")
        check_the_page()
        page.get_by_role("link", name="In hospital now").click()
        check_the_page()
        page.get_by_role("button", name="Sign out").click()

        with time_machine.travel("2024-07-05 12:00 +0000"):
            write(ward.data, admissions=as_of(ward.truth, date(2024, 7, 4)))
            ward.team.live.poll(), ward.team.live.poll()
            sign_in("maria")
            expect(page.locator("tbody tr").first).to_contain_text("Call back promised for 2024-07-05")
            page.locator(".referrals a").click()
            expect(page.get_by_text("☑ Has <pills>")).to_be_visible()
            page.get_by_label("What was done").fill("Dose lowered")
            page.get_by_role("button", name="Close").click()
            expect(page.locator(".referrals")).to_have_count(0)
            page.get_by_role("link", name="Programme").click()
            expect(page.locator("table").first.locator("[data-title='In time']")).to_contain_text("1")
            check_the_page()
            with page.expect_download() as download:
                page.get_by_role("link", name="Download the rows").click()
            assert pl.read_csv(download.value.path())["reached_in_time"].sum() == 1
            page.get_by_role("link", name="See the evidence").click()
            check_the_page()
