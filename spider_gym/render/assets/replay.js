// The replay: controls, curves and lists around the table.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent), steps = data.steps, last = steps.length - 1;
const ENDINGS = { won: "Game won", timeout: "Out of time", stuck: "No moves left", resigned: "Resigned" };
const table = new Table(byId("table"), data);
let at = 0, timer = null;

const number = (value) => value.toLocaleString("en");
const caption = (step) => step.move + (step.illegal ? " (illegal)" : "");

function write(element, text, bad = false) {
  element.textContent = text;
  element.classList.toggle("bad", Boolean(bad));
  return element;
}
const add = (parent, tag, text = "", bad = false) => write(parent.appendChild(document.createElement(tag)), text, bad);

// The lists are narrow, so there a move has few words: "7 6", "pile 0 -> 9".
function addMove(row, words, bad = false) {
  const [, cards, path] = words.match(/^(?:(.+) from )?(.+)$/);
  const text = add(row, "span", "", bad);
  if (cards) add(text, "b", `${cards} `);
  text.append(path.replace(/(\d) to pile/, "$1 to").replace(" to ", " \u2192 "));
  row.title = words;
}

function points(i) {
  const gain = i && steps[i].score - steps[i - 1].score;
  return [gain ? (gain > 0 ? "+" : "\u2212") + number(Math.abs(gain)) : "", gain < 0];
}

// Draws a curve that seeks when clicked or dragged. Returns what moves its dot to a step.
function curve(element, values, label) {
  const low = values.reduce((a, b) => Math.min(a, b)), high = values.reduce((a, b) => Math.max(a, b));
  const x = (i) => (100 * i) / (last || 1), y = (value) => 100 - (100 * (value - low)) / (high - low || 1);
  const line = values.map((value, i) => `${x(i)},${y(value)}`).join(" ");
  element.innerHTML = `<svg viewBox="0 0 100 100" preserveAspectRatio="none">
    <polygon points="0,100 ${line} ${x(values.length - 1)},100"/><polyline points="${line}"/></svg>`;
  add(element, "span", label(low, high));
  const dot = add(element, "b");
  element.onpointerdown = element.onpointermove = (event) => {
    const box = element.getBoundingClientRect();
    if (event.buttons === 1) seek(Math.round((last * (event.clientX - box.left)) / box.width));
  };
  return (i) => {
    dot.hidden = i >= values.length;
    Object.assign(dot.style, { left: `${x(i)}%`, top: `${y(values[i])}%` });
  };
}

const dots = [curve(byId("scores"), steps.map((step) => step.score), (low, high) => `score, ${number(low)} to ${number(high)}`)];
byId("critic").hidden = !(steps[0].chances ?? steps[0].worths);
if ("value" in steps[0]) {
  byId("valued").hidden = false;
  const values = steps.filter((step) => "value" in step).map((step) => step.value);
  dots.push(curve(byId("values"), values, (low, high) => `${low.toFixed(1)} to ${high.toFixed(1)}`));
}

const rows = steps.map((step, i) => {
  const row = add(byId("moves"), "li");
  add(row, "small", i || "");
  addMove(row, caption(step), step.illegal);
  add(row, "i", ...points(i));
  row.onclick = () => seek(i);
  return row;
});

function showChoices(step) {
  byId("choices").replaceChildren();
  byId("value").textContent = step.value?.toFixed(2) ?? "";
  for (const [move, rating, played] of step.chances ?? step.worths ?? []) {
    const row = add(byId("choices"), "li");
    addMove(row, move);
    if (played) add(row, "i", "played");
    add(row, "b", step.chances ? `${Math.round(100 * rating)}%` : `${"value" in step ? "Q " : ""}${rating.toFixed(2)}`);
    row.classList.toggle("played", Boolean(played));
    row.style.setProperty("--share", `${step.chances ? 100 * rating : 0}%`);
  }
}

function show(i) {
  rows[at].removeAttribute("aria-current");
  at = Math.min(Math.max(i, 0), last);
  const step = steps[at], seconds = data.timeLimit - step.time, list = byId("moves");
  table.show(at, Boolean(step.used));
  write(byId("score"), number(step.score));
  write(byId("points"), ...points(at));
  write(byId("caption"), caption(step), step.illegal);
  write(byId("clock"), `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`, seconds < 30);
  write(byId("count"), `${number(at)} of ${number(last)}`);
  byId("ending").hidden = at < last || !ENDINGS[data.ending];
  byId("slider").value = at;
  byId("slider").style.setProperty("--done", `${(100 * at) / (last || 1)}%`);
  dots.forEach((moveDot) => moveDot(at));
  showChoices(step);
  rows[at].setAttribute("aria-current", "step");
  // Not scrollIntoView, which would scroll the notebook too; and a row in sight stays under the pointer.
  const top = rows[at].offsetTop, height = rows[at].offsetHeight;
  list.scrollTop = Math.min(Math.max(list.scrollTop, top + 3 * height - list.clientHeight), top - height);
}

function play(on) {
  clearInterval(timer);
  const pause = 1000 / byId("speed").value;
  timer = on ? setInterval(tick, pause) : null;
  byId("play").setAttribute("aria-pressed", on);
  byId("table").style.setProperty("--glide", `${Math.min(260, 0.8 * pause)}ms`);
}

function tick() {
  show(at + 1);
  if (at === last) play(false);
}

function seek(i) {
  play(false);
  show(i);
}

function toggle() {
  play(timer === null);
  if (timer !== null) at === last ? show(0) : tick();
}

const KEYS = {
  ArrowLeft: () => seek(at - 1), ArrowRight: () => seek(at + 1),
  ArrowUp: () => seek(at - 1), ArrowDown: () => seek(at + 1),
  PageUp: () => seek(at - 10), PageDown: () => seek(at + 10),
  Home: () => seek(0), End: () => seek(last), " ": toggle,
};
const BUTTONS = { first: "Home", back: "ArrowLeft", play: " ", next: "ArrowRight", last: "End" };
for (const [id, key] of Object.entries(BUTTONS)) byId(id).onclick = KEYS[key];
document.onkeydown = (event) => {
  if (!KEYS[event.key] || event.altKey || event.ctrlKey || event.metaKey || event.target === byId("speed")) return;
  event.preventDefault();
  KEYS[event.key]();
};
// Or space would also press the button that has the focus.
document.onkeyup = (event) => {
  if (event.key === " " && event.target.matches("button")) event.preventDefault();
};
byId("slider").max = last;
byId("slider").oninput = (event) => seek(Number(event.target.value));
byId("speed").onchange = () => play(timer !== null);
byId("ending").className = data.ending;
byId("ending").textContent = ENDINGS[data.ending] ?? "";
document.documentElement.style.setProperty("--ratio", WIDTH / table.height);
show(0);

if (window.frameElement) {
  document.body.className = "framed";
  new ResizeObserver(() => (frameElement.height = document.body.offsetHeight + 1)).observe(document.body);
}
