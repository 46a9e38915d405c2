// Follows the chosen topic's words along time, after timeline.js.
const swatch = (colour) => html("span", { class: "swatch", style: `background: ${colour}` });
const wordChart = new Chart(byId("word-chart"), data.periods, data.occupied);

let trends; // For each word: its percentages at data.shown, then its band's lows and highs.
const chosen = new Map(); // The plotted words and their colours.

const readWords = readout("word", [wordChart], data.shown, (i) =>
  [...chosen].map(([word, colour]) => {
    const [mean, low, high] = trends.get(word);
    const band = low ? ` (${percent(low[i])} to ${percent(high[i])})` : "";
    return html("span", {}, swatch(colour), html("bdi", {}, word), ` ${percent(mean[i])}${band}`);
  }),
);

function drawWords() {
  const values = [...chosen.keys()].flatMap((word) => trends.get(word).flat());
  wordChart.axes(240, Math.max(0, ...values), 6, percent);
  for (const [word, colour] of chosen) wordChart.line(data.shown, trends.get(word), colour);
  readWords();
}

function showWords() {
  byId("plotted").value = JSON.stringify([...chosen]); // For memory.js.
  byId("chosen").replaceChildren(...[...chosen].map(removeButton));
  byId("word-limit").replaceChildren();
  for (const button of document.querySelectorAll("#timeline .word")) {
    button.setAttribute("aria-pressed", chosen.has(button.value));
  }
  drawWords();
}

function choose(word) {
  const used = [...chosen.values()];
  if (!chosen.has(word)) chosen.set(word, colours.find((colour) => !used.includes(colour)));
}

function add(word) {
  if (chosen.size < colours.length || chosen.has(word)) {
    choose(word);
    showWords();
  } else {
    const limit = `The chart holds ${colours.length} words. Remove one to add `;
    byId("word-limit").replaceChildren(limit, html("bdi", {}, word), ".");
    byId("word-limit").scrollIntoView({ block: "nearest" });
  }
}

function remove(word) {
  chosen.delete(word);
  showWords();
}

function removeButton([word, colour], position) {
  const attributes = { value: word, "aria-label": `Remove ${word}` };
  const button = html("button", attributes, swatch(colour), html("bdi", {}, word));
  button.addEventListener("click", () => {
    remove(word);
    const rest = byId("chosen");
    (rest.children[position] ?? rest.lastChild ?? byId("pick-word")).focus();
  });
  return button;
}

function wordButton(word, isNew = false) {
  const attributes = { value: word, class: isNew ? "word new" : "word" };
  const button = html("button", attributes, html("bdi", {}, word));
  button.addEventListener("click", () => (chosen.has(word) ? remove(word) : add(word)));
  return button;
}

function showSnapshots() {
  const columns = topic.top.map((words, i) => {
    const isNew = (word) => i > 0 && !topic.top[i - 1].includes(word);
    const buttons = words.map((word) => wordButton(word, isNew(word)));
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

function showTopicWords() {
  trends = new Map(topic.trends);
  chosen.clear();
  const changed = [...topic.rose.slice(0, 2), ...topic.fell.slice(0, 1)];
  const leading = changed.length ? changed : topic.top[0].slice(0, 3);
  [...data.tracked.slice(0, 3), ...leading].forEach(choose);
  const options = [...trends.keys()].sort().map((word) => new Option(word, word));
  byId("pick-word").replaceChildren(new Option("Choose a word…", ""), ...options);
  showSnapshots();
  showChanges("rose");
  showChanges("fell");
  showWords();
}

topicViews.push(showTopicWords);
// A select changes at every arrow key and letter, so a word waits for the button.
byId("add-word").addEventListener("click", () => {
  if (byId("pick-word").selectedIndex > 0) add(byId("pick-word").value);
  else byId("pick-word").focus();
});
byId("plotted").addEventListener("change", ({ target }) => {
  chosen.clear();
  for (const [word, colour] of JSON.parse(target.value)) chosen.set(word, colour);
  showWords();
});
onNewWidth(drawWords);
