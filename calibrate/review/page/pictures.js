// Fetching the pictures that the state calls for, the most needed first.

import { download } from "./server.js";
import { frame, frameNumber, state, visit } from "./state.js";

const AT_ONCE = 4; // A browser has six connections, and a label must not wait for one.
const SPARE = { full: 4, small: 300, crop: 100 };
const STRIP_FRAMES = 6;
const FRAMES_A_TILE_PLAYS = 12;

const pictures = new Map(); // "size id" -> {address}, {problem}, or null while it loads.
let loading = 0;

export const picture = (one, size) => pictures.get(`${size} ${one.id}`);

const leadOf = (one) => one.frames[one.lead];
const tileSize = ({ crop }) => (crop && crop.join() !== "0,0,1,1" ? "crop" : "small");
export const tilePicture = (one) => picture(leadOf(one), tileSize(leadOf(one)));

/** Whether the person can see it. */
export const isShown = (one) =>
  Boolean(tilePicture(one)?.address ?? (one === visit() && picture(frame(), "full")?.address));

export const isLoading = () =>
  Boolean(visit()) && !(state.visits.every(tilePicture) && picture(frame(), "full"));

/** The numbers of the frames in the strip, around the one that is shown. */
export function stripNumbers() {
  const length = Math.min(STRIP_FRAMES, visit().frames.length);
  const start = Math.min(frameNumber() - (length >> 1), visit().frames.length - length);
  return Array.from({ length }, (_, n) => Math.max(0, start) + n);
}

export function playedFrames({ frames }) {
  const step = Math.ceil(frames.length / FRAMES_A_TILE_PLAYS);
  return frames.filter((_, n) => n % step === 0);
}

function wanted() {
  if (!visit()) return [];
  const keys = (size, frames) => frames.map(({ id }) => `${size} ${id}`);
  const tiles = (visits) => visits.map(leadOf).flatMap((lead) => keys(tileSize(lead), [lead]));
  const { frames } = visit();
  const following = [1, 2].map((step) => frames[(frameNumber() + step) % frames.length]);
  return [
    ...keys("full", [frame()]),
    ...tiles(state.visits),
    ...keys("full", state.playing === "visit" ? following : []),
    ...keys(
      "small",
      stripNumbers().map((n) => frames[n]),
    ),
    ...keys("small", state.playing === "group" ? state.visits.flatMap(playedFrames) : []),
    ...tiles(state.upcoming),
  ];
}

export function fetchPictures(onLoaded) {
  const keys = wanted();
  for (const key of keys) if (loading < AT_ONCE && !pictures.has(key)) load(key, onLoaded);
  const unused = [...pictures.keys()].filter((key) => pictures.get(key) && !keys.includes(key));
  for (const [size, spare] of Object.entries(SPARE)) {
    for (const key of unused.filter((one) => one.startsWith(size)).slice(0, -spare)) forget(key);
  }
}

/** A card may have come back. */
export function retryPictures() {
  for (const [key, found] of pictures) if (found?.problem) forget(key);
}

function forget(key) {
  URL.revokeObjectURL(pictures.get(key).address);
  pictures.delete(key);
}

async function load(key, onLoaded) {
  const [, size, id] = /^(\w+) (.*)$/s.exec(key);
  pictures.set(key, null);
  loading += 1;
  try {
    pictures.set(key, { address: URL.createObjectURL(await download(id, size)) });
  } catch (error) {
    pictures.set(key, { problem: error.message });
  }
  loading -= 1;
  fetchPictures(onLoaded);
  onLoaded();
}
