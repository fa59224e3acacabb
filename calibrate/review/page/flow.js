// From the server's answers to the screen: groups, and their pictures as they arrive.

import { count, render, renderPicture, say } from "./render.js";
import { inTurn, picture } from "./server.js";
import { chosen, current, frames, state, updateKeys } from "./state.js";

let pictured = null; // The frame in the large picture.

export function refresh() {
  if (!state.view) return;
  render(state.commands());
  if (current() && pictured !== current()) loadPicture((pictured = current()));
  const loading = frames().some((frame) => !state.pictures.has(frame.id));
  document.body.ariaBusy = state.asking || loading;
}

export async function ask(request, success = "") {
  state.asking = true;
  try {
    const view = await request();
    say(view.undone ? `Took back the labels of ${count(view.undone.length, "frame")}.` : success);
    adopt(view);
  } catch (error) {
    say(error.message, true);
  }
  state.asking = false;
  refresh();
}

function adopt(view) {
  const [before, ids] = [current(), view.group?.frames.map((frame) => frame.id) ?? []];
  const stayed = ids.indexOf(before?.id);
  const first = Math.max(0, stayed >= 0 ? stayed : ids.indexOf(view.group?.strangest));
  const waits = (id) =>
    view.undone ? view.undone.includes(id) : !view.group.frames[ids.indexOf(id)].answer;
  const next = [...ids.slice(first), ...ids].find(waits);
  const pictures = new Map(
    [...state.pictures].filter(([id, { image }]) => image && ids.includes(id)),
  );
  Object.assign(state, {
    view,
    pictures,
    selected: null,
    cursor: next ? ids.indexOf(next) : first,
  });
  // Frames stay left out until they are all that is left.
  if (stayed < 0 || !chosen().length) state.leftOut.clear();
  for (const { id, answer } of view.undone ? frames() : []) {
    if (!answer && !view.undone.includes(id)) state.leftOut.add(id);
  }
  updateKeys(view);
  loadThumbnails(view);
}

async function loadThumbnails(view) {
  const { pictures } = state;
  await inTurn(
    frames().filter(({ id }) => !pictures.has(id)),
    4,
    async ({ id }) => {
      if (state.view !== view) return;
      try {
        const image = Object.assign(new Image(), { alt: "", src: await picture(id, true) });
        await image.decode();
        pictures.set(id, { image });
      } catch (error) {
        pictures.set(id, { problem: error.message });
      }
      if (state.view === view) refreshSoon();
    },
  );
  await inTurn(
    view.group?.upcoming ?? [],
    2,
    (id) => state.view === view && picture(id, true).catch(() => {}),
  );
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
