const form = document.querySelector("form");
const fields = form.elements;
const byId = (id) => document.getElementById(id);

// Everything from the server is set as text, never as markup.
function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

async function post(path, body) {
  const response = await fetch(path, {
    method: "POST",
    headers: { "Content-Type": "application/json", Authorization: `Bearer ${fields.key.value}` },
    body: JSON.stringify(body),
  });
  if (response.status === 401) byId("key").hidden = false;
  const answer = await response.json();
  if (!response.ok) throw new Error(response.status === 401 ? "Enter the API key." : answer.message);
  return answer;
}

function say(text, isProblem) {
  Object.assign(byId("summary"), { textContent: text, className: isProblem ? "problem" : "" });
}

function row(hit) {
  const move = hit.first_stage_rank - hit.rank;
  const arrow = move > 0 ? `▲ ${move}` : move < 0 ? `▼ ${-move}` : "";
  const item = element("li", "");
  item.append(
    element("b", hit.rank),
    element("span", hit.preview),
    element("b", arrow, move > 0 ? "up" : "down"),
    element("small", [...hit.labels, ...hit.rules].join(" · ")),
  );
  if (hit.reason) item.append(element("em", hit.reason));
  return item;
}

async function loadPresets() {
  const names = await post("api/presets", {});
  fields.preset.replaceChildren(new Option("none", ""), ...names.map((name) => new Option(name)));
  byId("preset").hidden = !names.length;
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const button = form.querySelector("button");
  const results = document.querySelector("main");
  button.disabled = results.hidden = true;
  say("Searching…");
  try {
    const result = await post("api/search", {
      query: fields.query.value,
      instructions: fields.instructions.value,
      preset: fields.preset.value,
      autocut: fields.autocut.checked,
      explain: fields.explain.checked,
    });
    for (const list of ["before", "after", "cut"]) byId(list).replaceChildren(...result[list].map(row));
    byId("cut-line").hidden = !result.cut.length;
    results.hidden = false;
    say(result.summary, ["partial", "fallback"].includes(result.status));
  } catch (error) {
    say(error.message, true);
  } finally {
    button.disabled = false;
  }
});

const refreshPresets = () => loadPresets().catch((error) => say(error.message, true));
fields.key.addEventListener("change", refreshPresets);
refreshPresets();
