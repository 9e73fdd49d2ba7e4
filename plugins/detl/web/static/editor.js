// The rule editor: checks while typing, undo, previews, and saving.

import { Grid } from "./grid.js";
import { ask, byId, element, request, tell, whenIdle } from "./page.js";

const { url } = byId("grid").dataset;
const opened = JSON.parse(byId("grid").dataset.state);
// Airflow's frame cannot ask before a page is left, so unsaved rows are kept for as long as the tab lives.
const KEPT = `detl ${url} ${opened.sheet}`;
const kept = JSON.parse(sessionStorage.getItem(KEPT));

let version = kept?.version ?? opened.version;
let saved = JSON.stringify(opened.rows);
// The rows that mine were made from, and then those of each save that got no answer.
let bases = kept?.bases ?? [opened.rows];
let checked;
let previewed;
let savedNote = "";
const history = { states: [saved, ...(kept ? [JSON.stringify(kept.rows)] : [])], now: kept ? 1 : 0 };
const grid = new Grid(byId("grid"), kept?.fields ?? opened.fields, kept?.rows ?? opened.rows, changed, (text) => status(text, "bad"));
grid.lines = kept ? [] : opened.lines;

const edit = () => ({ sheet: opened.sheet, version, bases, rows: grid.rows(), row: grid.selected()[0] });
const count = (number, what) => `${number} ${what}${number === 1 ? "" : "s"}`;

function status(text, kind = "") {
  Object.assign(byId("status"), { textContent: text, className: kind });
}

const check = whenIdle(async (isLatest) => {
  try {
    const found = await ask(`${url}/check`, edit());
    grid.names = found.completions ?? grid.names;
    if (!isLatest()) return;
    byId("outdated").hidden = !found.is_outdated;
    grid.lines = found.lines;
    showProblems(found.problems);
  } catch (error) {
    if (!isLatest()) return;
    checked = null;
    status(`Not checked. ${error.message}`, "bad");
  }
}, 300);

function placeOf({ row, file, line, where }) {
  if (row) return element("button", { className: "link", onclick: () => grid.select(row) }, where || `line ${line}`);
  const text = `${file}${line ? ` line ${line}` : ""}${where && ` (${where})`}`;
  const isOtherSheet = line && file !== opened.sheet && [...byId("sheet").options].some((each) => each.value === file);
  return isOtherSheet ? element("a", { href: `?${new URLSearchParams({ sheet: file, line })}` }, text) : text;
}

function showProblems(problems) {
  const errors = problems.filter((each) => each.severity === "error").length;
  const parts = [errors ? count(errors, "error") : "No errors", checked === saved ? savedNote : "not saved"];
  status(parts.filter(Boolean).join(" · "), errors ? "bad" : "good");
  grid.mark(problems);
  const item = (each) => {
    const badge = element("span", { className: `badge ${each.severity}` }, each.severity);
    return element("p", {}, badge, " ", placeOf(each), `: ${each.message}`);
  };
  byId("problems").replaceChildren(...(problems.length ? problems.map(item) : [element("p", { className: "quiet" }, "None.")]));
}

function changed(isTyping) {
  const rows = JSON.stringify(grid.rows());
  if (!isTyping && rows !== history.states[history.now]) history.states.splice(++history.now, Infinity, rows);
  byId("undo").disabled = history.now === 0;
  byId("redo").disabled = history.now === history.states.length - 1;
  byId("stale").hidden = !previewed || rows === previewed;
  if (rows === checked) return;
  checked = rows;
  status("Checking…");
  check();
  const options = grid.rules().map(([label, row]) => new Option(label, row));
  byId("rule").replaceChildren(new Option("rule…", ""), ...options);
  keep();
}

function keep() {
  const rows = grid.rows();
  sessionStorage.removeItem(KEPT);
  if (JSON.stringify(rows) !== saved) sessionStorage.setItem(KEPT, JSON.stringify({ version, bases, fields: grid.fields, rows }));
}

async function replace(rows, row) {
  await grid.replace(rows, row);
  changed(false);
}

function travel(step) {
  if (history.states[history.now + step]) replace(JSON.parse(history.states[(history.now += step)]));
}

const preview = whenIdle(async (isLatest) => {
  const show = (...parts) => isLatest() && byId("sample").replaceChildren(...parts);
  show(element("p", { className: "quiet" }, "Running…"));
  previewed = JSON.stringify(grid.rows());
  byId("stale").hidden = true;
  try {
    const { rule, columns, rows, has_more, concepts, stand_ins } = await ask(`${url}/preview`, edit());
    const cell = (text, index) => {
      const name = columns[index]?.endsWith("concept_id") && concepts[text];
      const about = name ? [" ", element("span", { className: "quiet" }, name)] : [];
      return element("td", { className: text === null ? "zero" : "", title: text ?? "" }, text ?? "null", ...about);
    };
    const notes = [
      `${has_more ? "The first " : ""}${count(rows.length, "row")} of rule ${rule}, before duplicates are dropped and references resolved.`,
      stand_ins.length ? `These identifiers hold stand-ins: ${stand_ins.join(", ")}.` : "",
    ];
    const head = element("tr", {}, ...columns.map((name) => element("th", {}, name)));
    const table = element("table", {}, head, ...rows.map((row) => element("tr", {}, ...row.map(cell))));
    show(element("p", { className: "quiet" }, notes.join(" ")), table);
  } catch (error) {
    show(element("pre", { className: "notice bad", role: "alert" }, error.message));
  }
}, 0);

/** What goes wrong is shown in the dialog. */
const inDialog = (job) => async () => {
  tell(byId("refusal"), "");
  await job().catch((error) => tell(byId("refusal"), error.message));
};

const review = inDialog(async () => {
  byId("difference").replaceChildren();
  byId("dialog").showModal();
  const { lines, is_outdated } = await ask(`${url}/difference`, edit());
  const kinds = { "+": "added", "-": "removed", "@": "quiet" };
  const shown = lines.map((line) => element("div", { className: kinds[line[0]] ?? "" }, line));
  byId("difference").replaceChildren(...(lines.length ? shown : ["Nothing has changed."]));
  if (is_outdated) throw new Error("Someone else has changed the same rows. These are the differences from their version.");
});

const save = inDialog(async () => {
  const sent = edit();
  byId("save").disabled = true;
  const answer = await ask(`${url}/save`, sent)
    .catch((error) => {
      if (!error.isUnanswered) throw error;
      bases = [bases[0], ...bases.slice(1).slice(-8), sent.rows];
      keep();
      throw new Error("No answer came, so the sheet may or may not be saved. It is safe to save again.");
    })
    .finally(() => (byId("save").disabled = false));
  sessionStorage.removeItem(KEPT);
  if (answer.location) return location.assign(answer.location);
  [version, bases, saved] = [answer.version, [answer.rows], JSON.stringify(answer.rows)];
  if (saved !== JSON.stringify(sent.rows)) {
    Object.assign(history, { states: [saved], now: 0 }); // undoing would take back someone else's changes
    await replace(answer.rows);
  }
  byId("restored").hidden = true;
  byId("dialog").close();
  savedNote = "Saved. The next run applies it.";
  status(savedNote, "good");
  check(); // one that is under way would take this save for someone else's
});

const download = inDialog(async () => {
  const response = await request(`${url}/download`, edit());
  const name = decodeURIComponent(response.headers.get("Content-Disposition").split("''")[1]);
  element("a", { href: URL.createObjectURL(await response.blob()), download: name }).click();
});

function discard() {
  sessionStorage.removeItem(KEPT);
  location.reload();
}

const actions = {
  add: () => replace(...grid.withNewRow()),
  remove: () => replace(...grid.withoutSelected()),
  undo: () => travel(-1),
  redo: () => travel(1),
  leave: () => byId("preview").focus(),
  reload: discard,
  ...{ discard, preview, review, save, download },
};
const SHORTCUTS = { "ctrl enter": "preview", "ctrl s": "review", "ctrl z": "undo", "ctrl y": "redo", "alt enter": "add", "alt delete": "remove", escape: "leave" };

for (const [id, action] of Object.entries(actions)) byId(id)?.addEventListener("click", action);
byId("sheet").addEventListener("change", ({ target }) => (location.search = new URLSearchParams({ sheet: target.value })));
byId("rule").addEventListener("change", async ({ target }) => {
  await grid.select(Number(target.value));
  target.focus();
});

function shortcut(event) {
  const held = event.ctrlKey || event.metaKey ? "ctrl " : event.altKey ? "alt " : "";
  const name = SHORTCUTS[held + event.key.toLowerCase()];
  if (!name || byId("dialog").open) return;
  event.preventDefault();
  event.stopPropagation();
  actions[name]();
}
byId("grid").addEventListener("keydown", shortcut, true); // before the grid's own keys
addEventListener("keydown", shortcut);

byId("restored").hidden = !kept;
await grid.ready;
changed(false);
grid.mark([]);
grid.select(opened.row);
