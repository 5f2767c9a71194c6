"""Chromium and Firefox without a window, driven as a person would drive them."""

import base64
import json
import os
import shutil
import time
from contextlib import contextmanager

from selenium import webdriver
from selenium.webdriver.common.action_chains import ActionChains
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.by import By

_PROGRAMS = {
    "chromium": (("chromium", "chromium-browser"), "chromedriver"),
    "firefox": (("firefox", "firefox-esr"), "geckodriver"),
}
BROWSERS = list(_PROGRAMS)
_WATCHING = """() => {
    window.problems = [];
    addEventListener("error", (event) => problems.push(event.message));
    addEventListener("unhandledrejection", (event) => problems.push(String(event.reason)));
    addEventListener("securitypolicyviolation", (event) => problems.push(event.blockedURI));
}"""


def programs(name):
    """The browser's path and its driver's, or None unless both are installed."""
    spellings, driver = _PROGRAMS[name]
    found = next(filter(None, map(shutil.which, spellings)), None), shutil.which(driver)
    return found if all(found) else None


class _Geckodriver(webdriver.FirefoxService):
    def send_remote_shutdown_command(self):
        """It has no such command, and Selenium would leave the refusal's socket open."""


@contextmanager
def launched(name):
    options = webdriver.ChromeOptions() if name == "chromium" else webdriver.FirefoxOptions()
    options.binary_location, driver = programs(name)
    options.enable_bidi = True
    options.add_argument("--headless")
    if name == "chromium":
        quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
        for flag in quiet + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
            options.add_argument(flag)
        browser = webdriver.Chrome(options, webdriver.ChromeService(driver))
    else:
        browser = webdriver.Firefox(options, _Geckodriver(driver))
    with browser:
        browser.command_executor.client_config.websocket_interval = 0.002
        browser.script.pin(_WATCHING)
        yield Page(browser)


class Page:
    """The browser's one tab. Elements are named by CSS selectors."""

    def __init__(self, browser):
        self.browser, self.tab = browser, browser.current_window_handle

    def open(self, address, width=1280, height=1000):
        self.close()
        self.browser.browsing_context.set_viewport(context=self.tab, viewport={"width": width, "height": height})
        self.browser.get(address)
        return self

    def close(self):
        """Leave the page, which must have had no error and no request that its policy forbids."""
        problems = self.value("window.problems")
        self.browser.get("about:blank")
        assert not problems

    def value(self, expression):
        """Of JavaScript, among the page's own variables. A promise is waited for."""
        script = f"(async () => JSON.stringify((await ({expression})) ?? null))()"
        found = self.browser.script.evaluate(expression=script, target={"context": self.tab}, await_promise=True)
        assert found["type"] == "success", found
        return json.loads(found["result"]["value"])

    def one(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        """Of the elements that are shown, each on one line."""
        found = f"[...document.querySelectorAll({selector!r})].filter((one) => one.checkVisibility())"
        return [
            " ".join(text.split()) for text in self.value(f"{found}.map((one) => one.innerText ?? one.textContent)")
        ]

    def text(self, selector):
        return " ".join(self.texts(selector))

    def click(self, selector, text=None):
        found = self.browser.find_elements(By.CSS_SELECTOR, selector)
        next(one for one in found if one.is_displayed() and text in (None, one.text)).click()

    def type(self, selector, *keys):
        self.one(selector).send_keys(*keys)

    def slide(self, position):
        self.value(f"(slider.value = {position}, slider.dispatchEvent(new Event('input')))")

    def box(self, selector):
        """Its left, top, width and height in the window, once it has been scrolled to."""
        found = f"document.querySelector({selector!r})"
        box = self.value(f"({found}.scrollIntoView({{block: 'nearest'}}), {found}.getBoundingClientRect().toJSON())")
        return box["x"], box["y"], box["width"], box["height"]

    def point(self, selector, x, y, click=False):
        """Move the mouse to these pixels from an element's top left corner."""
        (left, top, *_), actions = self.box(selector), ActionChains(self.browser, duration=0)
        actions.w3c_actions.pointer_action.move_to_location(left + x + 1, top + y).move_to_location(left + x, top + y)
        (actions.click() if click else actions).perform()
        self.value("new Promise(requestAnimationFrame)")

    def touch(self, selector, *fingers):
        """Each finger goes from (x, y) to (x, y), counted from an element's middle."""
        (left, top, width, height), actions = self.box(selector), ActionBuilder(self.browser)
        for number, (start, end) in enumerate(fingers):
            finger = actions.add_pointer_input("touch", f"finger {number}")
            for part in range(5):
                x, y = (first + (last - first) * part / 4 for first, last in zip(start, end, strict=True))
                finger.create_pointer_move(20, int(left + width / 2 + x), int(top + height / 2 + y), "viewport")
                if not part:
                    finger.create_pointer_down(button=0)
            finger.create_pause(0.1)
            finger.create_pointer_up(0)
        actions.perform()

    def pdf(self):
        """As a printer's default settings give it, without backgrounds."""
        return base64.b64decode(self.browser.print_page())

    def until(self, condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)
