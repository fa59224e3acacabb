// Offering an audit, and showing its result.

import { ask, browse } from "../moving.js";
import { get, post } from "../server.js";
import { WAITING, state } from "../state.js";
import { count, number, percent } from "../words.js";
import { Component, Dialog, html } from "./basics.js";

const start = () => browse({ ...WAITING, status: "audit" });

function Share({ of, hits, tries }) {
  if (!of) return "–";
  const [low, high] = of.interval.map((end) => percent(end, 1));
  return html`
    <strong>${percent(of.value, 1)}</strong> (${low} to ${high})
    <div class="quiet">${number(hits)} of ${count(tries, "frame")}</div>
  `;
}

function Line({ name, figures }) {
  return html`
    <tr>
      <th dir="auto">${name}</th>
      <td>${number(figures.events)}</td>
      <td><${Share} of=${figures.error} hits=${figures.wrong} tries=${figures.accepted} /></td>
      <td><${Share} of=${figures.miss} hits=${figures.lost} tries=${figures.with_something} /></td>
    </tr>
  `;
}

function Result({ result }) {
  const { overall, cameras, events_drawn, frames_added, frames_judged_again } = result;
  const counted = Object.entries(cameras).filter(([, figures]) => figures.events);
  const notes = [
    result.frames_trained_on > 0 &&
      `It leaves out the ${count(result.frames_trained_on, "frame")} that trained the model.`,
    frames_added > 0 && `It says nothing of the ${count(frames_added, "frame")} scored since.`,
    frames_judged_again > 0 &&
      `${count(frames_judged_again, "frame")} of it had another answer when it was drawn.`,
    overall.cannot_tell > 0 &&
      `The ranges allow for any answer to the ${count(overall.cannot_tell, "frame")} left untold.`,
  ];
  return html`
    <p>Counted so far: ${number(overall.events)} of ${count(events_drawn, "visit")}.</p>
    <table>
      <thead>
        <tr>
          <th>Camera</th>
          <th>Visits</th>
          <th>Wrong, among the accepted</th>
          <th>Lost as empty or good</th>
        </tr>
      </thead>
      <tbody>
        <${Line} name="All" figures=${overall} />
        ${
          Object.keys(cameras).length > 1 &&
          counted.map(
            ([name, figures]) => html`<${Line} name=${name || "Unnamed"} figures=${figures} />`,
          )
        }
      </tbody>
    </table>
    <p class="quiet">
      Shares are estimates for the whole run, with 95% ranges. ${notes.filter(Boolean).join(" ")}
    </p>
  `;
}

export class Audit extends Component {
  state = { audit: null };

  componentDidMount() {
    get("audit").then(
      (audit) => this.setState({ audit }),
      (error) => this.setState({ problem: error.message }),
    );
  }

  async draw(event) {
    event.preventDefault();
    const events = event.target.elements.events.valueAsNumber;
    let isDrawn = false;
    await ask(async () => (isDrawn = await post("audit", { events })));
    if (isDrawn) start();
  }

  render(_, { audit, problem }) {
    const { all_visits } = state.summary;
    const drawn = audit?.result?.events_drawn ?? 0;
    const offer = (events) => html`
      <form class="row" onSubmit=${(event) => this.draw(event)}>
        <label>
          Visits in all
          <input name="events" type="number" min="1" required defaultValue=${events} />
        </label>
        <button disabled=${state.asking}>${audit.result ? "Draw more" : "Start the audit"}</button>
      </form>
    `;
    return html`
      <${Dialog} id="auditing" title="Audit">
        <p>
          You label visits drawn at random, accepted ones included, without seeing the model's
          answers. That tells you how often it is really wrong.
        </p>
        ${!audit && html`<p>${problem ?? "Reading the results…"}</p>`}
        ${
          audit?.waiting > 0 &&
          html`
          <div class="row">
            <button type="button" onClick=${start}>
              Label ${count(audit.waiting, "more visit")}
            </button>
          </div>
        `
        }
        ${audit?.result && html`<${Result} result=${audit.result} />`}
        ${audit && drawn < all_visits && offer(Math.min(drawn + audit.events, all_visits))}
      <//>
    `;
  }
}
