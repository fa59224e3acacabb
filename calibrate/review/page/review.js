// The keys, and what each one does.

import { enableDrawing } from "./drawing.js";
import { ask, refresh } from "./flow.js";
import { applyClass, deleteBox, hasBoxes, save, saveBoxes, undo } from "./labelling.js";
import { $, renderTiles, say } from "./render.js";
import { get, post } from "./server.js";
import { boxesOf, chosen, current, frames, isBoxed, keyedClasses, state } from "./state.js";

const POLL_MS = 5000;

/** A command with `text` is listed at the foot of the page. */
function commands() {
  const command = (key, run, caption, text) => ({ key, run, caption, text });
  const always = [
    command("ArrowUp", () => go(-1, false)),
    command("ArrowDown", () => go(1, false), "↑ ↓", "group"),
    command("Shift+ArrowUp", () => go(-1, true)),
    command("Shift+ArrowDown", () => go(1, true)),
    command("u", undo, "U", "undo"),
    command("r", () => ask(() => post("reload"), "Loaded the results again.")),
  ];
  const frame = current();
  if (!frame) return always;
  const burst = frames().filter(
    (other) => other === frame || (frame.event && other.event === frame.event),
  );
  const saveEmpty = (some) => save(some, () => ({ boxes: [] }), "as empty");
  const saveUnsure = (some) => save(some, () => ({}), "as “cannot tell”", false);
  const forBoxes = [
    command("Enter", () => saveBoxes([frame]), "Enter", "save boxes"),
    command("Shift+Enter", () => saveBoxes(chosen().filter(hasBoxes)), "⇧Enter", "save all"),
    command("e", () => saveEmpty([frame]), "E", "empty"),
    command("Shift+e", () => saveEmpty(chosen()), "⇧E", "all empty"),
    command("s", selectNext, "S", "select box"),
    command("Delete", deleteBox, "Del", "delete box"),
    command("Backspace", deleteBox),
    command("Escape", () => (state.selected = null)),
  ];
  return [
    ...keyedClasses().map(([name, key]) => command(key, () => applyClass(name))),
    command("n", () => naming(true)),
    command("ArrowLeft", () => point(state.cursor - 1)),
    command("ArrowRight", () => point(state.cursor + 1), "← →", "frame"),
    ...always,
    command("x", () => leaveOut([frame]), "X", "leave out"),
    command("Shift+x", () => leaveOut(frames().slice(state.cursor)), "⇧X", "and the rest"),
    command("b", () => leaveOut(burst), "B", frame.event && "and its burst"),
    command("o", () => only(frame), "O", "only this"),
    command("c", () => saveUnsure([frame]), "C", "cannot tell"),
    command("Shift+c", () => saveUnsure(chosen())),
    ...(isBoxed() ? forBoxes : []),
    command("h", () => (state.heat = !state.heat), "H", tintName(frame)),
    command("z", zoom, "Z", "zoom"),
  ];
}

const tintName = (frame) => (frame.flaw_tint ? "flaw map" : frame.heat && "heatmap");

function press(key) {
  const command = commands().find((known) => known.key === key);
  // A key pressed before the next group is in sight must not label it. N always opens its field,
  // or the name's letters would be taken for commands.
  if (command && (!state.asking || key === "n")) {
    attempt(command.run);
    refresh();
  }
  return Boolean(command);
}

function attempt(action) {
  try {
    action();
    return true;
  } catch (error) {
    say(error.message, true);
    return false;
  }
}

function go(step, done) {
  const from = state.view?.group?.number ?? (step > 0 ? -1 : 0);
  ask(() => get("group", { start: from + step, back: step < 0, done }));
}

function point(cursor) {
  Object.assign(state, { cursor: (cursor + frames().length) % frames().length, selected: null });
}

function leaveOut(some) {
  const back = state.leftOut.has(current().id);
  for (const { id } of some) state.leftOut[back ? "delete" : "add"](id);
}

function only(frame) {
  const alone = chosen().length === 1 && chosen()[0] === frame;
  state.leftOut = new Set(
    alone
      ? []
      : frames()
          .filter((other) => other !== frame)
          .map(({ id }) => id),
  );
}

function zoom() {
  state.zoom = !state.zoom;
  refresh();
  const [{ width, height }, stage, canvas] = [current(), $("stage"), $("canvas")];
  const [left, top, right, bottom] = boxesOf(current())[state.selected ?? 0]?.xyxy_px ?? [
    0,
    0,
    width,
    height,
  ];
  stage.scrollTo(
    ((left + right) / 2 / width) * canvas.clientWidth - stage.clientWidth / 2,
    ((top + bottom) / 2 / height) * canvas.clientHeight - stage.clientHeight / 2,
  );
}

function selectNext() {
  const next = (state.selected ?? -1) + 1;
  state.selected = next < boxesOf(current()).length ? next : null;
}

function naming(open) {
  $("naming").hidden = !open;
  $("classes").hidden = open;
  $("name").value = "";
  $("names").replaceChildren(...state.view.classes.map((name) => new Option("", name)));
  $("name")[open ? "focus" : "blur"]();
}

$("naming").addEventListener("submit", (event) => {
  event.preventDefault();
  const plain = (name) => name.normalize("NFKC").trim().replace(/\s+/g, " ").toLowerCase();
  const typed = $("name").value.trim().replace(/\s+/g, " ");
  const known = [...state.view.classes, ...state.keys.keys()].find(
    (name) => plain(name) === plain(typed),
  );
  if (!typed || !current() || attempt(() => applyClass(known ?? typed))) naming(false);
  refresh();
});

document.addEventListener("keydown", (event) => {
  if (!$("naming").hidden) {
    if (event.key === "Escape") naming(false);
    else $("name").focus();
    return;
  }
  // Some layouts need Shift for a digit, and some have no Latin letters.
  const place = /^(?:Digit|Key)(.)$/.exec(event.code)?.[1].toLowerCase();
  const typed = /^[a-z0-9]$/i.test(event.key) ? event.key.toLowerCase() : (place ?? event.key);
  let key = event.shiftKey && !/\d/.test(typed) ? `Shift+${typed}` : typed;
  if (event.ctrlKey || event.metaKey) key = key === "z" ? "u" : null;
  if (event.altKey || (event.repeat && !typed.startsWith("Arrow"))) return;
  if (press(key)) event.preventDefault();
});

// On the way down, because the page may be drawn again before the pointer comes up.
document.addEventListener("pointerdown", (event) => {
  const { key, frame } = event.target.closest("button")?.dataset ?? {};
  if (event.button !== 0 || !(key ?? frame)) return;
  event.preventDefault();
  if (key) return void press(key);
  point(Number(frame));
  if (event.shiftKey) leaveOut([current()]);
  refresh();
});

window.addEventListener("beforeunload", (event) => state.drafts.size && event.preventDefault());
new ResizeObserver(renderTiles).observe($("tiles"));
enableDrawing(refresh);

/** Offers the rows that `run` adds or, when nothing waits, loads them. */
async function watch() {
  const started = performance.now();
  if ((await get("stale").catch(() => false)) && state.view && !state.asking) {
    state.view.stale = true;
    if (state.view.group) refresh();
    else await ask(() => post("reload"));
  }
  // A large file is slow to load, and `run` needs the machine.
  setTimeout(watch, Math.max(POLL_MS, 20 * (performance.now() - started)));
}

state.commands = commands;
setTimeout(watch, POLL_MS);
ask(() => get("group"));
