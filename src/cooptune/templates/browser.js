// The trace browser: pick a match, and follow it round by round. Model text is only ever set as text.
function startBrowser({ matches, lines }) {
  const byId = (id) => document.getElementById(id);
  const form = byId("filters");
  const picker = byId("match");

  // All that is shown follows from this, and Back restores it from the history's own entry.
  let state = { filters: {}, match: 0, round: 0 };

  function element(tag, className, ...children) {
    const made = document.createElement(tag);
    if (className) made.className = className;
    made.append(...children);
    return made;
  }

  const said = (decision) => decision.pieces.map(([text]) => text).join("");
  const words = () => (state.filters.search || "").toLowerCase();
  const hasWords = (round) => round.seats.some((seat) => said(seat).toLowerCase().includes(words()));

  function passesFilters(match) {
    const wanted = Object.entries(match.facets).every(([name, value]) => [value, "", undefined].includes(state.filters[name]));
    return wanted && (!words() || match.rounds.some(hasWords));
  }

  function title({ facets, seed }) {
    const { arm, game, history, labels, opponent } = facets;
    const against = opponent === "self" ? "self-play" : `against ${opponent}`;
    return `${arm} · ${game} · history ${history} · ${labels} · ${against} · seed ${seed}`;
  }

  function move({ action, carriedOut, cooperated, answer }) {
    if (!action) return `no move (${answer})`;
    return `${action}${{ true: " ✓", false: " ✗" }[cooperated] ?? ""}${carriedOut ? `, changed by noise to ${carriedOut}` : ""}`;
  }

  const outcome = (decision) => `${move(decision)} → ${decision.payoff ?? "void round"}`;

  function roundsTable(match) {
    const seats = match.rounds[0].seats.map(({ seat }) => element("th", "", `P${seat}`));
    const rows = match.rounds.map((round, place) => {
      const cells = round.seats.map((decision) => element("td", "", outcome(decision)));
      const row = element("tr", "", element("th", "", round.number), ...cells);
      if (place === state.round) row.setAttribute("aria-current", "true");
      row.addEventListener("click", () => update({ round: place }));
      return row;
    });
    const caption = element("caption", "note", "Move → payoff. ✓ is the cooperative move.");
    const head = element("thead", "", element("tr", "", element("th", "", "round"), ...seats));
    return element("table", "", caption, head, element("tbody", "", ...rows));
  }

  function decisionCard(decision) {
    const heading = element("strong", "", `P${decision.seat}: ${outcome(decision)}`);
    const card = element("article", "trace", element("p", "", heading, ` · ${decision.player} · ${decision.answer}`));
    for (const text of decision.messages) card.append(element("p", "note", `Wrote: “${text}”`));
    if (decision.asides.length) card.append(element("p", "note", decision.asides.join(" · ")));
    if (decision.fined) card.append(element("p", "note", `Fined the player in seat ${decision.fined}.`));
    const pieces = decision.pieces.map(([text, kind]) => (kind ? element("mark", kind, text) : text));
    if (pieces.length) card.append(element("pre", "response", ...pieces));
    if (decision.prompt.length) {
      const prompt = element("pre", "", decision.prompt.map((line) => lines[line]).join("\n"));
      card.append(element("details", "", element("summary", "note", "Prompt"), prompt));
    }
    return card;
  }

  function show() {
    for (const control of form.elements) control.value = state.filters[control.name] || "";
    const shown = [...matches.keys()].filter((number) => passesFilters(matches[number]));
    byId("count").textContent = `${shown.length} of ${matches.length} matches:`;
    picker.replaceChildren(...shown.map((number) => new Option(title(matches[number]), number)));
    picker.hidden = byId("viewer").hidden = !shown.length;
    if (!shown.length) return;

    if (!shown.includes(state.match)) state = { ...state, match: shown[0], round: null };
    const match = matches[state.match];
    const wantedRound = state.round ?? match.rounds.findIndex(hasWords);
    state.round = Math.max(0, Math.min(wantedRound, match.rounds.length - 1));
    const round = match.rounds[state.round];
    picker.value = state.match;
    byId("round").textContent = `Round ${round.number} of ${match.rounds.at(-1).number}`;
    byId("decisions").replaceChildren(...round.seats.map(decisionCard));
    const box = byId("rounds");
    box.replaceChildren(roundsTable(match));
    box.scrollTop = box.querySelector("[aria-current]").offsetTop - box.clientHeight / 2;
  }

  function update(changes) {
    state = { ...state, ...changes };
    show();
    history.replaceState(state, "");
  }

  form.addEventListener("input", () => update({ filters: Object.fromEntries(new FormData(form)), round: null }));
  form.addEventListener("submit", (event) => event.preventDefault());
  picker.addEventListener("input", () => update({ match: Number(picker.value), round: null }));
  byId("earlier").addEventListener("click", () => update({ round: state.round - 1 }));
  byId("later").addEventListener("click", () => update({ round: state.round + 1 }));
  byId("rounds").addEventListener("keydown", (event) => {
    const step = { ArrowUp: -1, ArrowLeft: -1, ArrowDown: 1, ArrowRight: 1 }[event.key];
    if (!step || event.altKey || event.metaKey) return;
    event.preventDefault();
    update({ round: state.round + step });
  });
  for (const name of ["pageshow", "popstate"]) addEventListener(name, () => update(history.state || {}));
}

const data = document.getElementById("data");
if (data) startBrowser(JSON.parse(data.textContent));
