"""`medallion console` in Chromium."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright
from tenacity import Retrying, stop_after_delay, wait_fixed

from shared.console.services import SERVICES
from tests.lab import ROOT
from tests.shared.flows.test_format import FLOW
from tests.web import serve

pytestmark = pytest.mark.tools
PATIENCE = 120_000
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextmanager
def console(lab):
    """A page on the console of the lab's warehouse. It must ask nothing of any other host."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "Install Chromium."
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "shared.tooling", "console", f"--port={port}", f"--warehouse={lab.address}"]
    with serve(lambda _: "ok") as stack, sync_playwright() as playwright:
        env = os.environ | {f"MEDALLION_{name.upper()}_URL": stack.url for name in SERVICES}
        env |= {"PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "1"}
        server = subprocess.Popen(command, cwd=lab.folder, env=env, stdout=subprocess.PIPE, text=True)
        try:
            assert any(f"http://127.0.0.1:{port}" in line for line in server.stdout)
            for attempt in Retrying(stop=stop_after_delay(60), wait=wait_fixed(0.1), reraise=True):
                with attempt:  # The address can be printed before the port is open.
                    socket.create_connection(("127.0.0.1", port)).close()
            browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
            page, hosts = browser.new_page(viewport={"width": 1400, "height": 1150}), set()
            page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
            page.set_default_timeout(PATIENCE)
            expect.set_options(timeout=PATIENCE)
            page.goto(f"http://127.0.0.1:{port}")
            try:
                yield page
            finally:
                print(page.inner_text("body"))  # Pytest shows it after a failure.
            assert hosts - {None} == {"127.0.0.1"}
        finally:
            server.terminate()
            server.communicate()


def settled(page):
    """The page, once Streamlit has drawn all of it. Until then, elements move and stale ones linger."""
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")
    return page


def write(page, label, text):
    box = settled(page).get_by_role("textbox", name=label, exact=True).first
    box.fill(text)
    box.press("Control+Enter")


def test_a_flow_is_edited_run_and_downloaded_and_a_dead_letter_is_replayed(lab):
    lab.file("in.csv", "name,age\n<b>Ada</b>,36\nBo,\n")
    staff = "EmployeeNumber,Attrition,Department\n1,No,Sales\n2,Yes,Sales\n3,Maybe,Sales\n"
    lab.run("hr", lab.file("staff.csv", staff))
    with console(lab) as page:
        write(page, "Flow", FLOW.replace("clean_nan", "'**clean_na**'"))
        expect(page.get_by_text("there is no service **clean_na**. Did you mean clean_nan?").first).to_be_visible()
        expect(page.get_by_role("button", name="Run", exact=True).first).to_be_disabled()
        write(page, "Flow", FLOW)
        expect(page.get_by_text("clean: clean_nan").first).to_be_visible()
        settled(page).get_by_role("button", name="Run", exact=True).click()
        expect(page.get_by_text("tidy gave 1 row").first).to_be_visible()
        expect(page.locator("td", has_text="<b>Ada</b>").first).to_be_attached()
        with page.expect_download() as download:
            settled(page).get_by_role("button", name="Download tidy.csv").click()
        assert Path(download.value.path()).read_text() == "name,age\n<b>Ada</b>,36\n"

        page.get_by_role("link", name="Data").click()
        expect(page.get_by_role("combobox", name="Domain")).to_be_visible()
        settled(page).get_by_text("Dead letters", exact=True).click()
        expect(page.get_by_role("textbox", name="Payload").first).to_have_value("3,Maybe,Sales")
        write(page, "Payload", "3,No,Sales")
        settled(page).get_by_role("button", name="Replay this letter").click()
        expect(page.get_by_text("Replayed 1: 1 loaded, and 0 still dead.").first).to_be_visible()
    assert lab.query("SELECT employees, leavers FROM hr_gold.attrition WHERE dimension = 'all'") == [(3, 1)]
    assert lab.query("SELECT count(*) FROM hr_ops.dead_letters") == [(0,)]
