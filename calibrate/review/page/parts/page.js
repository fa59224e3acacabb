import { browse } from "../moving.js";
import { WAITING, isAudit, noun, state, update, visit } from "../state.js";
import { count, number } from "../words.js";
import { Audit } from "./audit.js";
import { Button, Message, html } from "./basics.js";
import { Classes } from "./classes.js";
import { Exporting, Unsaved } from "./exporting.js";
import { Filters } from "./filters.js";
import { Footer } from "./footer.js";
import { Help } from "./help.js";
import { Naming } from "./naming.js";
import { Group } from "./tiles.js";
import { Viewer } from "./viewer.js";

const DIALOGS = {
  name: Naming,
  second: Naming,
  classes: Classes,
  audit: Audit,
  export: Exporting,
  help: Help,
};

function Opens({ dialog, children, ...more }) {
  const onClick = () => update({ dialog, playing: null, message: { text: "" } });
  return html`<button type="button" onClick=${onClick} ...${more}>${children}</button>`;
}

export function Page() {
  if (!state.summary) return html`<${Message} id="message" />`;
  const Dialog = DIALOGS[state.dialog];
  return html`
    <${Top} />
    ${isAudit() ? html`<${AuditBar} />` : html`<${Filters} />`}
    ${visit() ? html`<main><${Viewer} /><${Group} /></main>` : html`<${Finished} />`}
    <${Footer} />
    ${Dialog && html`<${Dialog} />`}
  `;
}

function Top() {
  const { file, stale, done, waiting, has_audit } = state.summary;
  const all = done + waiting;
  return html`
    <header id="top">
      <h1>ood-edge review</h1>
      <span id="file" dir="auto">${file}</span>
      ${stale && html`<${Button} does="reload" class="urgent">Load new results<//>`}
      ${
        !isAudit() &&
        html`
        <progress aria-label="Done" max=${all || 1} value=${done} />
        <span id="progress">${number(done)} of ${count(all, noun())} done</span>
      `
      }
      <nav>
        <${Opens} dialog="classes">Classes<//>
        <${Opens} dialog="audit" class=${has_audit ? "marked" : ""}>Audit<//>
        <${Opens} dialog="export">Export<//>
        <${Button} does="help">Help<//>
      </nav>
    </header>
  `;
}

function AuditBar() {
  return html`
    <div id="filters">
      <strong>Audit: ${count(state.summary.matching, "visit")} to go.</strong>
      <span>The model's answers are hidden. Give each frame what it shows, or “Empty”.</span>
      <button type="button" onClick=${() => browse(WAITING)}>Leave the audit</button>
    </div>
  `;
}

function Finished() {
  const { matching, waiting, doubtful_frames, has_audit, is_starter } = state.summary;
  const { filter } = state.work;
  const offer = (text, wanted) =>
    html`<button type="button" onClick=${() => browse(wanted)}>${text}</button>`;
  let [title, text] = ["Nothing matches", "Choose something else to show."];
  if (matching) {
    [title, text] = ["That was the last group", `${count(matching, noun())} in all.`];
    if (filter.status === "waiting" || isAudit()) text = `You passed over ${number(matching)}.`;
  } else if (isAudit()) {
    [title, text] = ["The audit is finished", "Its result says how often the model was wrong."];
  } else if (filter.status === "waiting" && !waiting) {
    title = "Nothing is waiting";
    text = is_starter
      ? html`Export your labels as training data, and give that file to
          ${" "}<code>ood-edge build</code>. It makes a model that names your species.`
      : "An audit tells you how often the answers that the model accepted are wrong.";
  }
  const audit = html`
    <${Opens} dialog="audit">${has_audit ? "See the audit" : "Start an audit"}<//>
  `;
  const hasDoubts = !waiting && doubtful_frames > 0 && !isAudit();
  return html`
    <section id="finished">
      <h2>${title}</h2>
      <p>${text}</p>
      <${Unsaved} />
      <div class="row">
        ${matching > 0 && offer("Start again", filter)}
        ${(has_audit || !is_starter) && audit}
        <${Opens} dialog="export">Export your work<//>
        ${!is_starter && offer("See what was accepted", { ...WAITING, status: "accepted" })}
        ${offer("See your labels", { ...WAITING, status: "labelled" })}
      </div>
      ${
        hasDoubts &&
        html`
        <p>
          Within visits, ${count(doubtful_frames, "frame")} could do with a label: doubtful ones,
          and those in which no animal was found. They teach the next model what is empty.
        </p>
        <div class="row">${offer("Label those frames too", { ...WAITING, by_frame: true })}</div>
      `
      }
    </section>
  `;
}
