// Runs the over-time section, with chart.js. Users' text enters the page only as text nodes.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("timeline-data").textContent);
const colours = Array.from({ length: data.colours }, (_, i) => `var(--colour-${i})`);
const percent = (value) => `${Number(value?.toPrecision(3))}%`;
const whole = (value) => value.toLocaleString("en");
const [shareChart, countChart] = ["share", "count"].map(
  (name) => new Chart(byId(`${name}-chart`), data.periods, data.occupied),
);

let topic; // Its shares are percentages at data.occupied, then their intervals' lows and highs.
const topicViews = [drawShares, showDocuments];

/** Lets a slider or a pointer pick one of `periods`. Returns what writes out its values. */
function readout(name, charts, periods, describe) {
  const slider = byId(`${name}-period`);
  function show() {
    const i = slider.valueAsNumber;
    const label = data.periods[periods[i]];
    slider.setAttribute("aria-valuetext", label);
    byId(`${name}-readout`).replaceChildren(html("b", {}, label), ...describe(i));
    for (const chart of charts) chart.mark(periods[i]);
  }
  function point(event) {
    const nearest = charts[0].nearest(periods, event.clientX);
    if (nearest === slider.valueAsNumber) return;
    slider.value = nearest;
    slider.dispatchEvent(new Event("input", { bubbles: true }));
  }
  slider.addEventListener("input", show);
  byId(`${name}-charts`).addEventListener("pointerdown", point);
  byId(`${name}-charts`).addEventListener("pointermove", point);
  return show;
}

const readShares = readout("share", [shareChart, countChart], data.occupied, (i) => {
  const [share, low, high] = topic.shares.map((line) => line[i]);
  const count = data.counts[data.occupied[i]];
  const interval = low === null ? "" : ` (${percent(low)} to ${percent(high)})`;
  const text = `${percent(share)}${interval} of ${whole(count)} text${count === 1 ? "" : "s"}`;
  return [html("span", {}, count ? text : "No texts")];
});

function drawShares() {
  const [shares] = topic.shares;
  // A few texts give an interval so wide that it would flatten the line, so the axis may cut it.
  const peak = Math.min(Math.max(...topic.shares.flat()), 2 * Math.max(...shares));
  const lines = topic.shares.map((line) => line.map((x, i) => Math.min(x ?? shares[i], peak)));
  shareChart.axes(170, peak, 5, percent);
  if (data.counts.some(Boolean)) shareChart.line(data.occupied, lines, colours[0]);
  countChart.axes(44, Math.max(...data.counts), 1, whole);
  countChart.bars(data.counts);
  readShares();
}

function quote([id, share, excerpt, row]) {
  const source = html("small", {}, "Document ", html("bdi", {}, id), ` · ${share} this topic`);
  const block = html("blockquote", {}, source, html("p", { dir: "auto" }, excerpt));
  if (row in data.texts) {
    const [text, isCut] = data.texts[row];
    const parts = [html("summary", {}, "Read it in full"), html("p", { dir: "auto" }, text)];
    if (isCut) parts.push(html("small", {}, "The rest is too long for this page."));
    block.append(html("details", { class: "full" }, ...parts));
  }
  return block;
}

function showDocuments() {
  const quotes = topic.documents[byId("pick-period").selectedIndex].map(quote);
  const none = html("p", { class: "aside" }, "No document of this period is long enough.");
  byId("period-documents").replaceChildren(...(quotes.length ? quotes : [none]));
}

function showTopic() {
  topic = data.topics[byId("pick-topic").value];
  for (const show of topicViews) show();
}

byId("pick-topic").addEventListener("change", showTopic);
byId("pick-period").addEventListener("change", showDocuments);
onNewWidth(drawShares);
