// Live: the scrolling signal, the bars, the alarm's level, and what fired lately.
import { $, button, embed, fill, labels, page, play, plot, row, run, tag, toast } from "./parts.js";

const RANGE_DB = 60; // of the spectrogram
const LEVELS = { ok: "✓ Healthy", warning: "▲ Warning", danger: "■ Danger" };
let hops = []; // those on screen, each with the `end` of its time
let edge = 0; // the time at the right edge, which glides after the newest hop
let drawing = false;

const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
const spanOf = (hop) => Math.max(6 + innerWidth / 200, (hop.lines ? 8 : 40) * hop.seconds);
const still = matchMedia("(prefers-reduced-motion)");
onresize = matchMedia("(prefers-color-scheme: dark)").onchange = () => {
  for (const hop of hops) delete hop.images;
  if (hops.length) drawing ||= requestAnimationFrame(draw);
};

export function hear(hop) {
  const last = hops.at(-1), alike = (other) => `${other.legend}` === `${hop.legend}`;
  hop.end = (last?.end ?? 0) + hop.seconds;
  hop.mark = hop.event ?? (hop.near && `nearly ${hop.near.label}`);
  if (last?.level && hop.level && hop.level !== last.level) hop.mark = LEVELS[hop.level];
  hops = [...hops, hop].filter((each) => each.end > edge - spanOf(hop) && alike(each));
  if (hop.end > edge + 3 * hop.seconds || hop.mark || still.matches) edge = hop.end;
  if (hop.bars) showBars(hop);
  if (hop.scores) showAlarm(hop);
  fill("legend", [hop.legend, hop.clipping, !hop.bits], () => [
    ...hop.legend.map((name, at) => tag(hop.lines ? `span.hue${at % 7}` : "span", name)),
    hop.bits && tag("span", "Below it, some of the bits that the board makes of each window."),
    hop.clipping && tag("strong", "The sensor is clipping."),
  ]);
  drawing ||= requestAnimationFrame(draw);
}

/** A cleared context that counts in CSS pixels, with its width and height. */
function surface(id) {
  const { clientWidth: width, clientHeight: height } = $(id), pen = $(id).getContext("2d");
  const [wide, high] = [width, height].map((size) => Math.round(size * devicePixelRatio));
  if ($(id).width === wide && $(id).height === high) pen.reset();
  else Object.assign($(id), { width: wide, height: high });
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { font: "600 13px system-ui", lineWidth: 1.5, imageSmoothingEnabled: false });
  return [pen, width, height];
}

/** An image with a pixel for each shade from 0 to 1, in columns that run upwards. */
function image(columns, name) {
  const canvas = new OffscreenCanvas(columns.length, columns[0].length);
  const pen = Object.assign(canvas.getContext("2d"), { fillStyle: colour(name) });
  columns.forEach((column, across) => column.forEach((shade, up) => {
    pen.globalAlpha = shade;
    pen.fillRect(across, canvas.height - 1 - up, 1, 1);
  }));
  return canvas;
}

function shaded(columns) {
  const levels = hops.flatMap((hop) => hop.columns.flat());
  const top = Math.max(...levels, Math.min(...levels) + RANGE_DB / 2);
  return columns.map((column) => column.map((dB) => Math.max(1 + (dB - top) / RANGE_DB, 0) ** 2));
}

/** Channels lose their mean, and those of one unit share a scale. */
function drawLines(pen, x, height, { units, least }) {
  const times = hops.flatMap(({ lines, end, seconds }) =>
    lines.map((_, at) => end - seconds * (1 - at / lines.length)));
  const series = units.map((_, at) => {
    const values = hops.flatMap((hop) => hop.lines.map((sample) => sample[at]));
    const mean = values.reduce((sum, value) => sum + value) / values.length;
    return values.map((value) => value - mean);
  });
  units.forEach((unit, at) => {
    const alike = series.filter((_, other) => other === at || (unit && units[other] === unit));
    const scale = (0.43 * height) / Math.max(least[at], ...alike.flat().map(Math.abs));
    Object.assign(pen, { strokeStyle: colour(`hue${at % 7}`) }).beginPath();
    series[at].forEach((value, n) => pen.lineTo(x(times[n]), 0.55 * height - scale * value));
    pen.stroke();
  });
}

function draw() {
  const newest = hops.at(-1);
  edge = Math.min(newest.end, edge + Math.max(1 / 60, (newest.end - edge) / 8));
  $("bits").hidden = !hops.some((hop) => hop.bits);
  const [pen, width, height] = surface("signal"), [strip, , depth] = surface("bits");
  const x = (time) => width * (1 + (time - edge) / spanOf(newest));
  if (newest.lines) drawLines(pen, x, height, newest);
  for (const hop of hops) {
    const left = Math.round(x(hop.end - hop.seconds)), wide = Math.round(x(hop.end)) - left;
    hop.images ??= [hop.columns && image(shaded(hop.columns), "right"),
      hop.bits && image([hop.bits], "soft")];
    if (hop.columns) pen.drawImage(hop.images[0], left, 0, wide, height);
    if (hop.bits) strip.drawImage(hop.images[1], left, 0, wide - 1, depth);
    if (!hop.mark) continue;
    const right = left + wide, top = hop.near ? 20 : 0, text = pen.measureText(hop.mark).width;
    pen.fillStyle = colour(hop.near ? "line" : "ink");
    pen.fillRect(right - 2, top, 2, height);
    pen.fillRect(right - text - 12, top, text + 12, 18);
    pen.fillStyle = colour(hop.near ? "ink" : "card");
    pen.fillText(hop.mark, right - text - 6, top + 14);
  }
  drawing = edge < newest.end && requestAnimationFrame(draw);
}

/** Bars of percentages by name. A marked bar has 100 at its middle. */
function meters(id, bars, marked, tone) {
  $(id).classList.toggle("marked", marked);
  $(id).replaceChildren(...bars.map(([name, percent]) => {
    const width = Math.min(marked ? percent / 2 : percent, 100);
    const bar = tag(`div.${width >= 50 ? tone : "plain"}`, { style: `width: ${width}%` });
    return row(name, `${percent}%${marked ? " of the threshold" : ""}`, tag("div.bar", bar));
  }));
}

/** An event is over in a moment, so its name and its bar's peak stay long enough to be read. */
function showBars({ bars, label, end }) {
  const { fires, thresholds = false } = page.state.board ?? {};
  const recent = hops.filter((hop) => hop.bars && hop.end >= end - (fires ? 1.5 : 0));
  const shown = fires ? recent.findLast((hop) => hop.event)?.event : label;
  fill("now", [shown], () => tag("strong", tag(shown ? "bdi" : "span.quiet", shown ?? "Waiting")));
  const peak = (name) => Math.max(...recent.map((hop) => hop.bars[name] ?? 0));
  meters("bars", Object.keys(bars).map((name) => [name, peak(name)]), thresholds, "right");
}

function showAlarm({ level, state, scores, spectrum }) {
  const where = tag("i", level === "ok" ? " in " : " nearest to ", tag("bdi", state));
  fill("level", [level, state], () => [tag(`strong.${level}`, LEVELS[level]), where]);
  meters("scores", scores, true, "wrong");
  embed("spectrum", spectrum);
}

function moment(take) {
  const { id, event, near, time } = take, controls = tag("div.controls");
  const keepAs = (label, words) => button(words, async () => {
    const kept = (await run("keep", { moment: id, label }))?.takes[0];
    const undo = () => run("takes", { which: [kept.id], remove: true });
    if (kept) toast(`Kept as a take of ${label}.`, button("Undo", undo));
  });
  const others = labels().filter((label) => label !== event && label !== "none");
  controls.append(keepAs("none", event ? "That was wrong" : "That was nothing"),
    ...others.map((label) => keepAs(label, `That was ${label}`)), play(take) || "");
  const title = event ? `${event} fired` : near ? `nearly ${near.label}` : "The last seconds";
  const cure = near?.sensitivity ? `, would fire at sensitivity ${near.sensitivity}` : "";
  const note = tag("i", near && `${near.why}${cure}; `, new Date(1000 * time).toLocaleTimeString());
  return tag("li", { id }, plot(take), tag("p", tag("strong", title), " ", note), controls);
}

export function showLive({ board, moments }) {
  const idle = (id, bars, words) => {
    fill(id, board && words, () => tag("i", board ? words : "There is no board."));
    $(bars).replaceChildren();
  };
  if (!board?.model) idle("now", "bars", "No model runs yet. Add takes under Teach.");
  if (!board?.armed) idle("level", "scores", board?.learning ? "Learning." : "Not armed.");
  // Items are added and never rebuilt, so that a new fire does not take the keyboard's place.
  const ids = moments.map(({ id }) => id);
  for (const item of [...$("moments").children]) if (!ids.includes(item.id)) item.remove();
  $("moments").prepend(...moments.filter(({ id }) => !$(id)).map(moment));
}
