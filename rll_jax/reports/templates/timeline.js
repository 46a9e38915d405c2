// Draws the over-time section. Users' text enters the page only as text nodes.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("timeline-data").textContent);
const allPeriods = [...data.periods.keys()];
const [WIDTH, LEFT, RIGHT, TOP] = [1000, 56, 24, 10];
const periodWidth = (WIDTH - LEFT - RIGHT) / allPeriods.length;
const x = (period) => LEFT + (period + 0.5) * periodWidth;
const percent = (value) => `${Number(value?.toPrecision(3))}%`;

let topic;
let trends; // For each word: its percentages at data.shown, then its band's lows and highs.
const chosen = new Map(); // The plotted words and their colours, oldest first.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Returns the least of 1, 2, 5, 10, 20 and so on that is at least `value`. */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= value);
}

/** Clears a chart, draws its axes from 0 to `peak`, and returns the vertical scale. */
function drawAxes(chart, height, peak, ticks, format) {
  const step = roundUp((peak || 1) / ticks);
  const steps = Math.ceil((peak || 1) / step);
  const y = (value) => TOP + height * (1 - value / (steps * step));
  chart.setAttribute("viewBox", `0 0 ${WIDTH} ${TOP + height + 24}`);
  chart.replaceChildren();
  for (let i = 0; i <= steps; i++) {
    chart.append(
      svg("line", { x1: LEFT, x2: WIDTH - RIGHT, y1: y(i * step), y2: y(i * step) }),
      svg("text", { x: LEFT - 8, y: y(i * step) + 4, "text-anchor": "end" }, format(i * step)),
    );
  }
  const stride = roundUp(Math.max(allPeriods.length / 10, 1));
  for (const period of allPeriods.filter((period) => period % stride === 0)) {
    const position = { x: x(period), y: y(0) + 18, "text-anchor": "middle" };
    chart.append(svg("text", position, data.periods[period]));
  }
  return y;
}

/** Splits the positions in `periods` into stretches that no empty period interrupts. */
function stretches(periods) {
  const result = [];
  periods.forEach((period, i) => {
    if (!data.counts[period]) return;
    if (i === 0 || data.counts.slice(periods[i - 1], period).includes(0)) result.push([]);
    result.at(-1).push(i);
  });
  return result;
}

function drawLine(chart, y, periods, [values, low, high], colour, describe) {
  const points = (positions, line) => positions.map((i) => `${x(periods[i])},${y(line[i])}`);
  for (const stretch of stretches(periods)) {
    if (low) {
      const outline = [...points(stretch, low), ...points(stretch, high).reverse()];
      chart.append(svg("path", { class: "band", d: `M${outline.join("L")}Z`, color: colour }));
    }
    chart.append(svg("polyline", { points: points(stretch, values).join(" "), stroke: colour }));
    for (const i of stretch) {
      const dot = { cx: x(periods[i]), cy: y(values[i]), r: periods.length > 100 ? 1.5 : 2.5 };
      const tip = `${data.periods[periods[i]]}: ${describe(i)}`;
      chart.append(svg("circle", { ...dot, fill: colour }, svg("title", {}, tip)));
    }
  }
}

function drawCounts() {
  const chart = byId("count-chart");
  const y = drawAxes(chart, 44, Math.max(...data.counts), 1, (n) => n.toLocaleString("en"));
  const width = Math.min(0.8 * periodWidth, 40);
  data.counts.forEach((count, period) => {
    const box = { x: x(period) - width / 2, y: y(count), width, height: y(0) - y(count) };
    chart.append(svg("rect", box, svg("title", {}, `${data.periods[period]}: ${count} documents`)));
  });
}

function drawShares() {
  const chart = byId("share-chart");
  const shares = topic.shares.map((share) => 100 * share);
  const y = drawAxes(chart, 170, Math.max(...shares), 5, percent);
  const describe = (i) => `${percent(shares[i])} of ${data.counts[i]} documents`;
  drawLine(chart, y, allPeriods, [shares], data.colours[0], describe);
}

function drawWords() {
  const chart = byId("word-chart");
  const values = [...chosen.keys()].flatMap((word) => trends.get(word).flat());
  const y = drawAxes(chart, 240, Math.max(0, ...values), 6, percent);
  const legend = [...chosen].map(([word, colour]) => {
    const [mean, low, high] = trends.get(word);
    const band = (i) => (low ? ` (${percent(low[i])} to ${percent(high[i])})` : "");
    const describe = (i) => `${word} ${percent(mean[i])}${band(i)}`;
    drawLine(chart, y, data.shown, trends.get(word), colour, describe);
    const button = wordButton(word, { title: "Remove from the chart" });
    button.prepend(html("span", { class: "swatch", style: `background: ${colour}` }));
    return button;
  });
  byId("chosen").replaceChildren(...legend);
  for (const button of document.querySelectorAll("#timeline button")) {
    button.setAttribute("aria-pressed", chosen.has(button.value));
  }
}

function choose(word) {
  if (chosen.has(word)) return;
  if (chosen.size === data.colours.length) chosen.delete(chosen.keys().next().value);
  const used = [...chosen.values()];
  chosen.set(word, data.colours.find((colour) => !used.includes(colour)));
}

function wordButton(word, attributes = {}) {
  const button = html("button", { value: word, ...attributes }, html("bdi", {}, word));
  button.addEventListener("click", () => {
    if (!chosen.delete(word)) choose(word);
    drawWords();
  });
  return button;
}

function showSnapshots() {
  const columns = topic.top.map((words, i) => {
    const isNew = (word) => i > 0 && !topic.top[i - 1].includes(word);
    const buttons = words.map((word) => wordButton(word, isNew(word) ? { class: "new" } : {}));
    return html("div", {}, html("b", {}, data.periods[data.snapshots[i]]), ...buttons);
  });
  byId("snapshots").replaceChildren(...columns);
}

function showChanges(direction) {
  const rows = topic[direction].map((word) => {
    const cell = (i) => html("td", { class: "number" }, percent(trends.get(word)[0].at(i)));
    return html("tr", {}, html("td", {}, wordButton(word)), cell(0), cell(-1));
  });
  byId(direction).replaceChildren(...rows);
}

function showDocuments() {
  const quotes = topic.documents[byId("pick-period").selectedIndex].map(([id, share, text]) => {
    const source = html("small", {}, "Document ", html("bdi", {}, id), ` · ${share} this topic`);
    return html("blockquote", {}, source, html("p", { dir: "auto" }, text));
  });
  const none = html("p", { class: "aside" }, "No document of this period is long enough.");
  byId("period-documents").replaceChildren(...(quotes.length ? quotes : [none]));
}

function showTopic() {
  topic = data.topics[byId("pick-topic").value];
  trends = new Map(topic.trends);
  chosen.clear();
  const changed = [...topic.rose.slice(0, 2), ...topic.fell.slice(0, 1)];
  [...data.tracked.slice(0, 3), ...(changed.length ? changed : topic.top[0].slice(0, 3))].forEach(choose);
  const options = [...trends.keys()].sort().map((word) => new Option(word, word));
  byId("pick-word").replaceChildren(new Option("Add a word…", ""), ...options);
  drawShares();
  showSnapshots();
  showChanges("rose");
  showChanges("fell");
  drawWords();
  showDocuments();
}

byId("pick-topic").addEventListener("change", showTopic);
byId("pick-period").addEventListener("change", showDocuments);
byId("pick-word").addEventListener("change", ({ target }) => {
  if (target.selectedIndex > 0) choose(target.value);
  target.selectedIndex = 0;
  drawWords();
});
drawCounts();
showTopic();
