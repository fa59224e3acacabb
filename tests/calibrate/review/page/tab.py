import io

from PIL import Image

_UNTIL_IDLE = """() => new Promise((done) => {
    const check = () => document.body.ariaBusy === "false" && done();
    new MutationObserver(check).observe(document.body, {attributes: true});
    check();
})"""


class Tab:
    """A person at the page, who waits for it after each thing that they do."""

    def __init__(self, page, address):
        self.page, self.address, self.faults = page, address, []
        self._listeners = {
            "pageerror": lambda error: self.faults.append(error),
            "request": lambda request: self._check_address(request.url),
            "dialog": lambda dialog: dialog.accept(),
        }
        for event, listener in self._listeners.items():
            page.on(event, listener)
        page.goto(address)
        self.wait()

    def _check_address(self, url):
        if not url.removeprefix("blob:").startswith(("http://127.0.0.1:", "data:")):
            self.faults.append(url)

    def leave(self):
        self.page.goto("about:blank")
        for event, listener in self._listeners.items():
            self.page.remove_listener(event, listener)

    def __call__(self, selector):
        return self.page.locator(selector)

    def text(self, selector):
        return " ".join(self(selector).inner_text().split())

    def wait(self):
        self.page.evaluate(_UNTIL_IDLE)

    def reload(self):
        self.page.reload()
        self.wait()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.wait()

    def name(self, typed, key="n"):
        self.press(key)
        self.page.keyboard.insert_text(typed)
        self.press("Enter")

    def button(self, text):
        return (
            self("dialog button, body:not(:has(dialog)) button")
            .filter(has=self.page.get_by_text(text, exact=True))
            .or_(self.page.get_by_role("button", name=text, exact=True))
            .last
        )

    def click(self, *texts, how="click"):
        for text in texts:
            getattr(self.button(text), how)()
            self.wait()

    def choose(self, field, text):
        self(f"select[name={field}]").select_option(label=text)
        self.wait()

    def point(self, x, y, width=200):
        """Where a pixel of an original of this `width` is in the window."""
        area = self("#canvas").bounding_box()
        return area["x"] + x * area["width"] / width, area["y"] + y * area["width"] / width

    def drag(self, start, end):
        self.page.mouse.move(*self.point(*start))
        self.page.mouse.down()
        self.page.mouse.move(*self.point(*end))
        self.page.mouse.up()

    def ticks(self):
        return self(".tick").evaluate_all("(all) => all.map((one) => one.ariaChecked === 'true')")

    def look(self, selector):
        return Image.open(io.BytesIO(self(selector).screenshot())).convert("L")
