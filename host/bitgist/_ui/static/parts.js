// What every view needs: the server's state, elements that keep text as text, and commands.
export const page = { state: { moments: [] }, folder: null, last: Promise.resolve() };
export const $ = (id) => document.getElementById(id);
export const labels = () => [...new Set(page.folder.takes.map((take) => take.label))].sort();

/** An element. tag("p.note", {title}, ...children) has a class; empty children are left out. */
export function tag(kind, ...children) {
  const [name, className = ""] = kind.split(".");
  const element = Object.assign(document.createElement(name), { className });
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  element.append(...children.flat().filter(Boolean));
  return element;
}

/** A button, which is disabled while a job runs or the page lacks what it `needs`. */
export function button(text, onclick, needs, kind = "button") {
  const element = tag(kind, { type: "button", onclick }, text);
  if (needs) element.dataset.needs = needs;
  return element;
}
export const prose = (text) => text.split("`").map((it, at) => (at % 2 ? tag("code", it) : it));
export const row = (name, amount, below) =>
  tag("li", tag("strong", tag("bdi", name)), tag("span.amount", amount), below);
export const play = ({ sound, id }) =>
  sound && button("▶ Play", () => new Audio(`takes/${id}.wav`).play());

/** Rebuild an element only when what it shows has changed, and keep the keyboard's place. */
export function fill(id, shown, build) {
  const controls = () => [...$(id).querySelectorAll("button, input")];
  if (controls().some((it) => it.matches(":active"))) return; // or the click would be lost
  if ($(id).shown === ($(id).shown = JSON.stringify([shown]))) return;
  const place = controls().indexOf(document.activeElement);
  $(id).replaceChildren(...[build()].flat().filter(Boolean));
  controls()[place]?.focus({ preventScroll: true });
}

/** Parts of the report. The server builds them as a tree, so users' text is escaped. */
const parsed = (markup) => document.createRange().createContextualFragment(markup);
export const embed = (id, markup) => fill(id, markup, () => parsed(markup));

const inSight = new IntersectionObserver((entries) => entries.forEach(async (entry) => {
  if (!entry.isIntersecting) return;
  inSight.unobserve(entry.target);
  const reply = await fetch(`takes/${entry.target.take}.svg`);
  if (reply.ok) entry.target.prepend(parsed(await reply.text()));
}));

/** A take's picture, which is fetched when it comes into sight. */
export function plot(take, over) {
  const element = tag("div.plot", { take: take.id }, over);
  inSight.observe(element);
  return element;
}

/** A message that stays until it is closed, or with `brief` until it has been read. */
export function toast(text, action, brief) {
  const parts = text ? [tag("p", prose(text)), action || "", button("Close")] : [];
  Object.assign($("toast"), { className: brief ? "brief" : "" }).replaceChildren(...parts);
}
$("toast").addEventListener("click", ({ target }) => target.matches("button") && toast(""), true);
$("toast").onanimationend = () => toast("");

/** Run a command after the last, and show what it said. Gives its JSON, if it finished. */
export async function run(command, flags = {}) {
  const body = flags instanceof Blob ? flags : JSON.stringify(flags);
  toast("");
  const send = () => fetch(`do/${command}`, { method: "POST", body })
    .then((reply) => reply.json())
    .catch(() => ({ error: "bitgist did not answer; see its terminal" }));
  const answer = command === "cancel" ? send() : (page.last = page.last.then(send));
  const { result, said, error, disarms } = await answer;
  const anyway = button("Stop the alarm", () => run(command, { ...flags, disarm: true }));
  toast(error ? `Not done: ${error}.` : said.slice(-6).join("\n"), disarms && anyway, !error);
  return result;
}
