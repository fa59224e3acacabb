// Start at state.js. `parts/` draws the state, and commands.js lists what can change it.

import { onKeyDown } from "./commands.js";
import { open, watchResults } from "./moving.js";
import { html, render } from "./parts/basics.js";
import { Page } from "./parts/page.js";
import { fetchPictures, isLoading } from "./pictures.js";
import { onChange, state } from "./state.js";

let due = null;

function draw() {
  cancelAnimationFrame(due);
  due = null;
  fetchPictures(drawSoon);
  render(html`<${Page} />`, document.body);
  document.body.ariaBusy = state.asking || state.settling || isLoading();
}

function drawSoon() {
  due ??= requestAnimationFrame(draw);
}

// An exchange with the server changes the state several times, and one drawing does for them all.
onChange(() => {
  if (!state.asking || state.dialog) return draw();
  document.body.ariaBusy = true;
  drawSoon();
});

document.addEventListener("keydown", onKeyDown);
// A button that kept the focus after a click would be pressed again by the next Enter.
document.addEventListener("mousedown", (event) => {
  if (!event.target.closest("button") || event.target.closest("dialog")) return;
  event.preventDefault();
  document.activeElement.blur();
});
window.addEventListener(
  "beforeunload",
  (event) => state.work.drafts.size && event.preventDefault(),
);

open();
watchResults();
