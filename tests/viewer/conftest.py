import shutil
import subprocess

import pytest
from browsing import GAME, Screen, Served
from support import TICKSCOPE, Workspace, need, need_module


@pytest.fixture(scope="session")
def chromium():
    """The headless shell is quicker."""
    path = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    need(path, "chromium")
    return path


@pytest.fixture(scope="session")
def browser(chromium):
    need_module("playwright")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def serve(work):
    def start(*arguments):
        process = work.spawn([*TICKSCOPE, "view", "--no-browser", *map(str, arguments)])
        return Served(process.stdout.readline().strip(), process)

    return start


@pytest.fixture
def visit(browser):
    """Opens a URL. The page must log no error, and ask nothing of any other server."""
    screens = []

    def open_page(url, *, wait=True, **context):
        screens.append(Screen(browser, url, **context))
        return screens[-1].settle() if wait else screens[-1]

    yield open_page
    for screen in screens:
        screen.page.context.close()
    assert [complaint for screen in screens for complaint in screen.complaints] == []


@pytest.fixture(scope="session")
def game(tmp_path_factory):
    """A real recording with exact times, and a server for it."""
    recorded = Workspace(tmp_path_factory.mktemp("game")).run(
        GAME, "--disable=gc,imports", exact=True
    )
    command = [*TICKSCOPE, "view", "--no-browser", recorded.path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        recorded.served = Served(process.stdout.readline().strip(), process)
        yield recorded
        process.kill()


@pytest.fixture
def screen(game, visit):
    return visit(game.served.url)
