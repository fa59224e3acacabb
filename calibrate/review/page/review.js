// The keys, and what each one does.

import { enableDrawing } from "./drawing.js";
import { $, count, render, renderPicture, renderTiles, say } from "./render.js";
import { get, inTurn, picture, post } from "./server.js";
import {
  boxesOf, chosen, current, dropDrafts, editBoxes, frames, giveKey, isBoxed, isDoubtful, isShown,
  keyedClasses, state, undoEdit, updateKeys,
} from "./state.js";

const POLL_MS = 5000;
let asking = false;
let pictured = null; // The frame in the large picture.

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
  const burst = frames().filter((other) => other === frame || (frame.event && other.event === frame.event));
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
    ...(isBoxed() ? forBoxes : [command("h", () => (state.heat = !state.heat), "H", "heatmap")]),
    command("z", zoom, "Z", "zoom"),
  ];
}

function press(key) {
  const command = commands().find((known) => known.key === key);
  // A key pressed before the next group is in sight must not label it. N always opens its field,
  // or the name's letters would be taken for commands.
  if (command && (!asking || key === "n")) {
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

function refresh() {
  if (!state.view) return;
  render(commands());
  if (current() && pictured !== current()) loadPicture((pictured = current()));
  const loading = frames().some((frame) => !state.pictures.has(frame.id));
  document.body.ariaBusy = asking || loading;
}

async function ask(request, success = "") {
  asking = true;
  try {
    const view = await request();
    say(view.undone ? `Took back the labels of ${count(view.undone.length, "frame")}.` : success);
    adopt(view);
  } catch (error) {
    say(error.message, true);
  }
  asking = false;
  refresh();
}

function adopt(view) {
  const [before, ids] = [current(), view.group?.frames.map((frame) => frame.id) ?? []];
  const stayed = ids.indexOf(before?.id);
  const first = Math.max(0, stayed >= 0 ? stayed : ids.indexOf(view.group?.strangest));
  const waits = (id) => (view.undone ? view.undone.includes(id) : !view.group.frames[ids.indexOf(id)].answer);
  const next = [...ids.slice(first), ...ids].find(waits);
  const pictures = new Map([...state.pictures].filter(([id, { image }]) => image && ids.includes(id)));
  Object.assign(state, { view, pictures, selected: null, cursor: next ? ids.indexOf(next) : first });
  // Frames stay left out until they are all that is left.
  if (stayed < 0 || !chosen().length) state.leftOut.clear();
  updateKeys(view);
  loadThumbnails(view);
}

async function loadThumbnails(view) {
  const { pictures } = state;
  await inTurn(frames().filter(({ id }) => !pictures.has(id)), 4, async ({ id }) => {
    if (state.view !== view) return;
    try {
      const image = Object.assign(new Image(), { alt: "", src: await picture(id, true) });
      await image.decode();
      pictures.set(id, { image });
    } catch (error) {
      pictures.set(id, { problem: error.message });
    }
    if (state.view === view) refreshSoon();
  });
  await inTurn(view.group?.upcoming ?? [], 2, (id) => state.view === view && picture(id, true).catch(() => {}));
}

let scheduled = false;
function refreshSoon() {
  if (scheduled) return;
  scheduled = true;
  requestAnimationFrame(() => {
    scheduled = false;
    refresh();
  });
}

/** The thumbnail stands in until the picture comes, so that another frame's never lingers. */
async function loadPicture(frame) {
  renderPicture(state.pictures.get(frame.id)?.image?.src);
  try {
    const address = await picture(frame.id, false);
    if (pictured === frame) renderPicture(address);
  } catch (error) {
    if (pictured === frame) renderPicture(null, `No picture. ${error.message}`);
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
  state.leftOut = new Set(alone ? [] : frames().filter((other) => other !== frame).map(({ id }) => id));
}

function zoom() {
  state.zoom = !state.zoom;
  refresh();
  const [{ width, height }, stage, canvas] = [current(), $("stage"), $("canvas")];
  const [left, top, right, bottom] = boxesOf(current())[state.selected ?? 0]?.xyxy_px ?? [0, 0, width, height];
  stage.scrollTo(
    ((left + right) / 2 / width) * canvas.clientWidth - stage.clientWidth / 2,
    ((top + bottom) / 2 / height) * canvas.clientHeight - stage.clientHeight / 2,
  );
}

function selectNext() {
  const next = (state.selected ?? -1) + 1;
  state.selected = next < boxesOf(current()).length ? next : null;
}

function deleteBox() {
  if (state.selected === null) throw new Error("Select a box first: click it, or press S.");
  editBoxes(current(), boxesOf(current()).filter((_, number) => number !== state.selected));
  state.selected = null;
  say("Deleted the box. Enter saves this frame.");
}

function applyClass(name) {
  const named = (box) => ({ xyxy_px: box.xyxy_px, label: name });
  if (!isBoxed()) {
    save(chosen(), () => ({ label: name }), `as ${name}`);
  } else if (state.selected !== null) {
    editBoxes(current(), boxesOf(current()).map((box, n) => (n === state.selected ? named(box) : box)));
    say("Named the box. Enter saves this frame, once every object has its box.");
  } else {
    const doubted = chosen().filter((frame) => boxesOf(frame).some(isDoubtful));
    if (!doubted.length) throw new Error("No box is dashed. Drag on the picture to draw one, or select one.");
    const rename = (box) => (isDoubtful(box) ? named(box) : box);
    save(doubted, (frame) => asAnswer(boxesOf(frame).map(rename)), `with their dashed boxes as ${name}`);
  }
  giveKey(name);
}

const hasBoxes = (frame) => boxesOf(frame).length > 0;
const asAnswer = (boxes) => ({ boxes: boxes.map(({ xyxy_px, label }) => ({ xyxy_px, label })) });

function saveBoxes(some) {
  if (some.flatMap(boxesOf).some((box) => box.label === null)) {
    throw new Error("A box has no name. Select it and press a class key, or delete it.");
  }
  if (!some.every(hasBoxes)) {
    throw new Error("This frame has no box. Drag on the picture to draw one, or press E if it is empty.");
  }
  save(some, (frame) => asAnswer(boxesOf(frame)), "with the boxes shown");
}

/** Only frames that are in sight get a label. */
function save(some, answer, how, needsPicture = true) {
  if (asking || some.some(({ id }) => !state.pictures.has(id))) {
    throw new Error("The pictures are still loading, so nothing was saved. Press it again.");
  }
  const seen = needsPicture ? some.filter(isShown) : some;
  if (!seen.length) {
    throw new Error(some.length ? "A frame with no picture takes no label. C sets it aside." : "That key applies to no frame here.");
  }
  const request = async () => {
    const view = await post("labels", Object.fromEntries(seen.map((frame) => [frame.id, answer(frame)])));
    dropDrafts(seen.map(({ id }) => id));
    return view;
  };
  ask(request, `Saved ${count(seen.length, "frame")} ${how}. U takes it back.`);
}

function undo() {
  if (undoEdit()) say("Took back an edit.");
  else ask(() => post("undo"));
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
  const known = [...state.view.classes, ...state.keys.keys()].find((name) => plain(name) === plain(typed));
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

setInterval(async () => {
  const stale = await get("stale").catch(() => false);
  if (!stale || asking || !state.view) return;
  state.view.stale = true;
  if (state.view.group) refresh();
  else press("r");
}, POLL_MS);

ask(() => get("group"));
