// Shows the station's state, and takes it down unless the station keeps confirming it.
"use strict";

const POLL_MS = 200;
const TRUST_MS = 1500;

// Each state has its own word and shape, so that none is known by its colour alone.
const SIGNS = {
  ok: { word: "OK", symbol: "M3 13l6 6L21 5" },
  ng: { word: "NG", symbol: "M5 5l14 14M19 5 5 19" },
  checking: { word: "CHECKING", symbol: "M4 12h.01M12 12h.01M20 12h.01" },
  waiting: { word: "WAITING", symbol: "M8 5v14M16 5v14", detail: "No new part" },
  fault: {
    word: "FAULT",
    symbol: "M12 3 22 21H2ZM12 10v5M12 18v.01",
    detail: "Parts are not being inspected",
  },
  no_rule: {
    word: "NO VERDICTS",
    symbol: "M4 12h16",
    detail: "Start the station with --pass-class or --pass-empty",
  },
};

// Without any name and password that were typed into the address, which fetch refuses.
const base = location.origin + location.pathname;
const byId = (id) => document.getElementById(id);
let expiry;

function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function showSign({ state, last }) {
  const { word, symbol, detail = "" } = SIGNS[state];
  document.body.dataset.state = state;
  byId("symbol").setAttribute("d", symbol);
  write(byId("word"), word);
  write(byId("detail"), { ok: last?.name, ng: last?.reason }[state] ?? detail);
  byId("sign").hidden = false;
}

// The browser runs this animation even if the script has stopped, so the sign always goes.
function trustFor(milliseconds) {
  expiry?.cancel();
  expiry = byId("sign").animate({ opacity: [1, 1] }, milliseconds);
  expiry.onfinish = showSilence;
}

function showSilence() {
  expiry?.cancel();
  byId("sign").hidden = true;
  document.body.dataset.state = "offline";
}

// A part's caption never stands under another part's picture.
function showPicture(image, part) {
  image.hidden = true;
  image.onload = () => (image.hidden = false);
  if (part?.has_picture) image.src = `${base}screen/pictures/${part.id}`;
  else image.removeAttribute("src");
}

function showLast(part) {
  const figure = byId("last");
  if (figure.dataset.id === (part?.id ?? "")) return;
  figure.dataset.id = part?.id ?? "";
  showPicture(figure.querySelector("img"), part);
  // The caption outlasts the sign, so it never says OK.
  const words = part ? ["Last part", part.name, part.time, part.is_ng && "NG"] : ["No part yet"];
  write(figure.querySelector("figcaption"), words.filter(Boolean).join("  ·  "));
}

function showCounts({ since, counts }) {
  const bad = counts.reject + counts.review + counts.error;
  const total = counts.pass + bad;
  const kinds = { rejected: counts.reject, "to review": counts.review, failed: counts.error };
  const present = Object.entries(kinds).filter(([, count]) => count);
  write(byId("since"), since);
  write(byId("total"), String(total));
  write(byId("ok"), String(counts.pass));
  write(byId("ng"), String(bad));
  write(byId("kinds"), present.map(([kind, count]) => `${count} ${kind}`).join(", "));
  // Rounded down, so that 100% means no NG at all.
  write(byId("yield"), total ? `${(Math.floor((1000 * counts.pass) / total) / 10).toFixed(1)}%` : "–");
}

function rejectItem(part) {
  const item = byId("reject").content.firstElementChild.cloneNode(true);
  item.dataset.id = part.id;
  item.querySelector("b").textContent = part.name;
  item.querySelector("time").textContent = part.time;
  item.querySelector("span").textContent = part.reason;
  showPicture(item.querySelector("img"), part);
  return item;
}

function showRejects(parts) {
  const list = byId("rejects");
  const items = new Map([...list.children].map((item) => [item.dataset.id, item]));
  if (String([...items.keys()]) === String(parts.map((part) => part.id))) return;
  list.replaceChildren(...parts.map((part) => items.get(part.id) ?? rejectItem(part)));
}

function showAlarms(alarms) {
  const list = byId("alarms");
  if (list.textContent === alarms.join("")) return;
  const item = (textContent) => Object.assign(document.createElement("li"), { textContent });
  list.replaceChildren(...alarms.map(item));
}

async function refresh() {
  const asked = performance.now();
  const response = await fetch(`${base}screen/state`, { signal: AbortSignal.timeout(TRUST_MS) });
  if (!response.ok) throw new Error(response.statusText);
  const state = await response.json();
  const remaining = TRUST_MS - (performance.now() - asked);
  if (remaining <= 0) throw new Error("The answer is too old.");
  showSign(state);
  trustFor(remaining);
  write(byId("part-type"), state.part_type ?? "None chosen");
  showLast(state.last);
  showCounts(state);
  showRejects(state.rejects);
  showAlarms(state.alarms);
}

async function poll() {
  await refresh().catch(showSilence);
  setTimeout(poll, POLL_MS);
}

// A page that was hidden or asleep comes back with an old verdict.
document.addEventListener("visibilitychange", showSilence);
poll();
