// The shell: the connection, the views, what to do next, and the model.
import { $, button, embed, fill, labels, page, prose, row, run, tag, toast } from "./parts.js";
import { hear, showLive } from "./live.js";
import { showTakes } from "./teach.js";

const tenths = (number) => number?.toFixed(1) ?? "any";
const deploy = () => page.state.board && run("deploy");

async function train() {
  const background = page.folder.background?.filter((name) => labels().includes(name));
  const flags = { events: { events: true, background }, "steady labels": { events: false } };
  if (!(await run("train", flags[$("kind").value]))) return;
  await deploy();
  if (location.hash === "#teach") location.hash = "train";
}
const trainButton = () =>
  button(page.state.board ? "Train and deploy" : "Train", train, "takes", "button.main");

function showBoard({ board, trouble, lost, stopped, cue }) {
  let problem = trouble && [board ? "No signal" : "No board", prose(trouble)];
  if (lost) problem = ["The board is unplugged", "Nothing is lost. Plug it in, and this goes on."];
  if (stopped) problem = ["bitgist has stopped", "Run bitgist ui, and open its new address."];
  const [title, below] = problem || cue || [], kind = problem ? "p.note" : "p.figure";
  fill("cue", [title, trouble, cue], () => [title && tag("h2", title), below && tag(kind, below)]);
  fill("board", board?.name, () => (board ? `● ${board.name}` : "○ No board"));
}

function showNext({ job, board }, { stale, model }) {
  const undeployed = model && board && board.model !== model;
  fill("next", [job?.title, stale, undeployed, !board], () => {
    if (job) return [tag("p", job.title), tag("progress"), button("Cancel", () => run("cancel"))];
    if (stale) return [tag("p", stale), trainButton()];
    const words = tag("p", "The board does not run this folder's model.");
    return undeployed && [words, button("Deploy", deploy, "board", "button.main")];
  });
  if (job?.done) $("next").querySelector("progress").value = job.done;
}

/** The figures follow the slider at once. The model changes when it is let go. */
function tuner([label, { sensitivity, levels }]) {
  const slider = tag("input", { type: "range", min: 1, max: 9, value: sensitivity });
  const [figures, number] = [tag("p"), tag("span")];
  slider.ariaLabel = `Sensitivity of ${label}`;
  slider.oninput = () => {
    clearTimeout(slider.timer);
    const { hit, expected, false_per_hour, false_per_hour_at_most } = levels[slider.value - 1];
    const [rate, most] = [false_per_hour, false_per_hour_at_most].map(tenths);
    figures.textContent = `${hit} of ${expected} fire; ${rate} false an hour (up to ${most})`;
    number.textContent = slider.value;
  };
  const tune = async () => {
    const tuned = await run("tune", { label, sensitivity: +slider.value });
    await reload();
    $("model").shown = null; // the slider has moved, even if the folder is as it was
    show();
    if (tuned) deploy();
  };
  slider.onchange = () => (slider.timer = setTimeout(tune, 500)); // a key may be pressed again
  slider.oninput();
  return row(label, tag("label", "Sensitivity", slider, number), figures);
}

function modelView({ model, background, tuning, remarks }) {
  if (model) $("kind").value = background ? "events" : ""; // so a retrained model keeps its kind
  if (model) $("record").elements.way.value = background ? "events" : "raw";
  const back = model && button("Go back a model", () => run("deploy", { undo: true }), "board");
  return [
    tag("div.controls", tag("h2", model ? "The model" : "No model yet"), back, trainButton()),
    !model && tag("p.note", "Record or import some takes under Teach. Training takes seconds."),
    tag("ul.rows", Object.entries(tuning ?? {}).map(tuner)),
    ...remarks.map((text) => tag("p", tag("span.flag", "note"), " ", prose(text))),
  ];
}

function show() {
  const { state, folder } = page, { board, job } = state;
  showBoard(state);
  if (!folder) return;
  const first = folder.parts.spectrum + folder.parts.boards ? "#machines" : folder.model && "#live";
  if (!location.hash) history.replaceState(null, "", first || "#teach");
  const each = (selector, change) => document.querySelectorAll(selector).forEach(change);
  each("main", (view) => (view.hidden = view.dataset.view !== location.hash));
  each("nav a", (link) => (link.ariaCurrent = link.hash === location.hash));
  document.title = $("name").textContent = folder.name;
  for (const [id, markup] of Object.entries(folder.parts)) {
    if (id !== "spectrum" || !board?.armed) embed(id, markup);
  }
  fill("model", [folder.model, folder.tuning, !board], () => modelView(folder));
  for (const part of [showNext, showLive, showTakes]) part(state, folder);
  const has = { board, takes: folder.takes.length, model: board?.model, alarm: board?.armed };
  each("[data-needs]", (it) => (it.disabled = Boolean(job) || !has[it.dataset.needs]));
}

let loading = Promise.resolve(); // one at a time, so that an older answer never comes last
const reload = () => (loading = loading.then(load).catch(console.error));
async function load() {
  const answer = await (await fetch("folder")).json();
  if (answer.error) return toast(`The folder cannot be read: ${answer.error}.`);
  page.folder = answer;
  show();
}

const events = new EventSource("events");
events.onmessage = ({ data }) => {
  const { state, signal } = JSON.parse(data);
  if (signal) return hear(signal);
  if (state.stamp !== page.state.stamp) reload();
  page.state = state;
  show();
};
events.onerror = () => {
  page.state = { moments: [], stopped: true };
  show();
};
for (const name of ["hashchange", "pointerup", "pointercancel", "keyup"]) {
  addEventListener(name, () => setTimeout(show)); // after the click, which `fill` waited for
}
for (const command of ["capture", "accept"]) $(command).onclick = () => run(command);
$("undo").onclick = () => run("accept", { undo: true });
$("learn").onsubmit = (event) => {
  event.preventDefault();
  run("learn", { minutes: event.target.elements.minutes.valueAsNumber });
};
