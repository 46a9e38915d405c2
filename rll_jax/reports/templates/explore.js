// The search for a word, and the shares of a chosen group.
const { titles, words, groups } = JSON.parse(document.getElementById("explore-data").textContent);
const link = (topic) => html("a", { href: `#topic-${topic}` }, html("bdi", {}, titles[topic]));
const fold = (text) => text.normalize("NFC").toLowerCase().trim();

document.getElementById("sought").addEventListener("input", ({ target }) => {
  const sought = fold(target.value);
  const rank = ([word]) => (fold(word) !== sought) + !fold(word).startsWith(sought);
  const matches = sought ? words.filter(([word]) => fold(word).includes(sought)) : [];
  const rows = matches.sort((a, b) => rank(a) - rank(b)).slice(0, 8).map(([word, ...topics]) =>
    html("tr", {}, html("th", {}, html("bdi", {}, word)),
      ...topics.map(([topic, percent]) => html("td", {}, link(topic), ` ${percent}%`))));
  const none = `None of the ${words.length.toLocaleString("en")} commonest words matches.`;
  document.getElementById("found").replaceChildren(
    rows.length || !sought ? html("table", { class: "small" }, ...rows) : html("p", {}, none));
});

const picker = document.getElementById("pick-group");
function showGroup() {
  const percent = (value) => `${value.toFixed(1)}%`;
  const shares = [...groups[picker.selectedIndex][2].entries()].sort((a, b) => b[1][0] - a[1][0]);
  document.getElementById("group-shares").replaceChildren(
    ...shares.map(([topic, [share, low, high]]) =>
      html("tr", {}, html("th", {}, link(topic)), html("td", { class: "number" }, percent(share)),
        html("td", { class: "number" }, low < 0 ? "none" : `${percent(low)} to ${percent(high)}`))));
}
if (picker) {
  picker.append(...groups.map(([name, texts]) => html("option", {}, `${name} (${texts})`)));
  picker.addEventListener("change", showGroup);
  showGroup();
}
