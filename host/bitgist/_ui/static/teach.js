// Teach: recording, importing, and the takes of each label.
import { $, button, fill, labels, page, play, plot, run, tag, toast } from "./parts.js";

/** Run `takes` on one take, and offer the runs that undo it. */
async function change({ id, label }, flags, done) {
  $("editor").close();
  const changed = (await run("takes", { which: [id], ...flags }))?.takes[0];
  const undo = async () => {
    const back = flags.relabel ? { relabel: label } : { restore: true };
    await run("takes", { which: [id], ...back });
    if (changed.id !== id) await run("takes", { which: [changed.id], remove: true });
  };
  if (changed) toast(done, button("Undo", undo));
}

/** Lets a drag over the picture, or two numbers, choose the part of a take to keep. */
function cutter(take, picture, kept) {
  const time = (at) => tag("input", { type: "number", step: "any", value: at.toFixed(2) });
  const { seconds } = take, [from, to] = [time(0), time(seconds)];
  const within = (at) => Math.min(Math.max(at, 0), seconds);
  const span = () => [within(from.value), within(to.value)].sort((a, b) => a - b);
  const cut = button("Cut", () => change(take, { span: span() }, "Cut."));
  from.oninput = to.oninput = () => {
    const [start, end] = span().map((at) => (100 * at) / seconds);
    kept.style.inset = `0 ${100 - end}% 0 ${start}%`;
    cut.disabled = end === start || end - start > 99;
  };
  picture.onpointerdown = picture.onpointermove = ({ type, buttons, clientX, pointerId }) => {
    if (!buttons) return;
    const { left, width } = picture.getBoundingClientRect();
    to.value = within((seconds * (clientX - left)) / width).toFixed(2);
    if (type === "pointerdown") from.value = to.value;
    picture.setPointerCapture(pointerId);
    to.oninput();
  };
  to.oninput();
  return [
    tag("p.note", "Drag over the part to keep. A shaded stretch is a repeat that was found."),
    tag("div.controls", tag("label", "From, s", from), tag("label", "To, s", to), cut, play(take)),
  ];
}

function edit(take) {
  const kept = take.seconds && tag("div.kept"), picture = plot(take, kept);
  const name = tag("input", { value: take.label, required: true });
  name.setAttribute("list", "labels");
  const onsubmit = () => change(take, { relabel: name.value }, `Relabelled as ${name.value}.`);
  const title = tag("h2", tag("bdi", take.label), " ", tag("i", take.id.slice(0, 8)));
  const remove = button("Remove", () => change(take, { remove: true }, "Removed."));
  $("editor").replaceChildren(tag("section",
    tag("div.controls", title, button("Close", () => $("editor").close())),
    tag("p.note", tag("bdi", take.source)), picture, kept && cutter(take, picture, kept),
    tag("form.controls", { method: "dialog", onsubmit },
      tag("label", "Label", name), tag("button", "Relabel"), remove)));
  $("editor").showModal();
}

function tile(take) {
  const length = take.seconds ? `${take.seconds.toFixed(1)} s` : "no signal kept";
  const note = tag("p.note", take.wrong && "✕ got wrong, ", length);
  return button([plot(take), note], () => edit(take), "", take.wrong ? "button.missed" : "button");
}

function labelView(label) {
  const own = page.folder.takes.filter((take) => take.label === label).reverse();
  const title = tag("h2", tag("bdi", label), " ", tag("i", `${own.length} take`, own[1] && "s"));
  return tag("section", { label },
    tag("div.controls", title, button("Record more", () => record(label), "board")),
    tag("div.long", tag("div.tiles", own.sort((a, b) => b.wrong - a.wrong).map(tile))));
}

export function showTakes(_, { takes, background }) {
  $("first").textContent = takes.length ? "Add takes" : "Start here: teach it something";
  fill("labels", labels(), () => labels().map((value) => tag("option", { value })));
  fill("takes", [takes, background], () => labels().map(labelView));
}

const fields = $("record").elements;
function record(label) {
  const takes = fields.takes.valueAsNumber || undefined;
  scrollTo(0, 0);
  run("record", { labels: [label], way: fields.way.value, takes });
}
$("record").onsubmit = (event) => {
  event.preventDefault();
  record(fields.label.value);
};

/** Send [path, file] pairs as one import, so that their names and folders can label them. */
async function send(files, label = "") {
  const listing = JSON.stringify(files.map(([path, file]) => [path, file.size]));
  const body = new Blob([listing, "\n", ...files.map(([, file]) => file)]);
  if (await run(`import?${new URLSearchParams({ label })}`, body)) location.hash = "teach";
}

async function filesIn(entry) {
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise((got) => entry.file(got))]];
  const reader = entry.createReader(), found = [];
  for (let some; (some = await new Promise((got) => reader.readEntries(got))).length; ) {
    found.push(...(await Promise.all(some.map(filesIn))).flat());
  }
  return found;
}

$("choose").onclick = () => {
  const onchange = ({ target }) => send([...target.files].map((file) => [file.name, file]));
  tag("input", { type: "file", multiple: true, onchange }).click();
};
document.ondragover = (event) => event.preventDefault();
document.ondrop = async (event) => {
  event.preventDefault();
  const entries = [...event.dataTransfer.items].flatMap((item) => item.webkitGetAsEntry() ?? []);
  const label = event.target.closest("#takes section")?.label;
  if (entries.length) send((await Promise.all(entries.map(filesIn))).flat(), label);
};
