// A sheet's rows in Tabulator. Row 0 is the header, so a row's number is its place in `rows()`.

import { cellEditor } from "./cell_editor.js";
import { complete } from "./completion.js";
import { element } from "./page.js";

const WIDTHS = { function: 200, ruleorder: 50, rulename: 90, maporder: 50, maptype: 80, targettable: 100, targetcolumn: 190, sourcetable: 105 };
const GROUPS = ["ruleorder", "table", "function"]; // what a sheet's rows are gathered by
const CARRIED_OVER = ["ruleorder", "table", "targetschema", "targettable", "maporder"]; // to a new row, from the one above

/** A spreadsheet's text: tabs between cells, and quotes around a cell that has a tab or a line break. */
function cellsOf(text) {
  const rows = [[]];
  const cells = text.replace(/\r\n?/g, "\n").replace(/\n?$/, "\n").matchAll(/(?:"((?:[^"]|"")*)"|([^\t\n]*))([\t\n])/gy);
  for (const [, quoted, plain, end] of cells) {
    rows.at(-1).push(plain ?? (/[\t\n"]/.test(quoted) ? quoted.replaceAll('""', '"') : `"${quoted}"`));
    if (end === "\n") rows.push([]);
  }
  return rows.slice(0, -1);
}

export class Grid {
  names = null; // for completion
  lines = []; // on which each row starts in the file
  #marks = new Map();
  #rules = new Map();
  #typing = null;
  #typed;

  /** `onChange(isTyping)` hears of every change, also while a cell is being edited. `refuse(text)` tells the author. */
  constructor(place, fields, [header, ...rows], onChange, refuse) {
    Object.assign(this, { place, fields, header, onChange, refuse });
    this.group = GROUPS.find((field) => fields.includes(field));
    const editor = cellEditor({
      takeTyped: () => this.#takeTyped(),
      complete: (cell, before, isAsked) => complete(this.names, fields[cell.getField()], this.#ruleOf(cell.getRow()), before, isAsked),
      typed: (cell, text) => this.#type({ row: cell.getRow().getPosition(), column: cell.getField(), text }),
      closed: (move) => this.#closed(move),
    });
    const size = (field) => (["sourcevalue", "expression"].includes(field) ? { minWidth: 300 } : { width: WIDTHS[field] ?? (this.group === "table" ? 120 : 100) });
    const column = (label, index) => ({
      ...size(fields[index]),
      label,
      field: String(index),
      editor,
      titleFormatter: () => element("span", {}, label.replaceAll("_", " ")),
      tooltip: (_, cell) => (cell.getValue()?.length > 20 ? element("span", {}, cell.getValue()) : ""),
    });
    this.table = new Tabulator(place, {
      data: rows.map((cells) => ({ ...cells })),
      columns: header.map(column),
      columnDefaults: { headerSort: false, headerWordWrap: true, resizable: "header" },
      rowHeader: { formatter: () => element("span", { className: "place" }), width: 175, frozen: true, resizable: false },
      rowFormatter: (row) => this.#paint(row),
      layout: "fitColumns",
      height: "100%",
      editTriggerEvent: "dblclick",
      selectableRange: 1,
      selectableRangeRows: true,
      selectableRangeClearCells: true,
      selectableRangeClearCellsValue: "",
      clipboard: "copy",
      clipboardCopyStyled: false,
      clipboardCopyConfig: { rowHeaders: false, columnHeaders: false },
      clipboardCopyRowRange: "range",
      placeholder: "This sheet has no rows yet. Add a row.",
    });
    this.ready = new Promise((resolve) => this.table.on("tableBuilt", resolve));
    this.table.on("dataChanged", () => onChange(false));
    place.addEventListener("keydown", (event) => this.#startTyping(event));
    place.addEventListener("paste", (event) => this.#paste(event));
  }

  rows() {
    const rows = [this.header, ...this.table.getData().map((row) => this.header.map((_, index) => row[index] ?? ""))];
    if (this.#typing) rows[this.#typing.row][this.#typing.column] = this.#typing.text;
    return rows;
  }

  async replace(rows, row = this.selected()[0]) {
    const column = this.#activeCell()?.getField();
    await this.table.replaceData(rows.slice(1).map((cells) => ({ ...cells })));
    await this.select(Math.min(row, rows.length - 1), column);
  }

  /** The first and the last row. */
  selected() {
    const rows = this.table.getRanges()[0]?.getRows().map((row) => row.getPosition()) ?? [];
    return rows.length ? [Math.min(...rows), Math.max(...rows)] : [0, 0];
  }

  async select(number, field = String(Math.max(this.fields.indexOf("sourcevalue"), 0))) {
    const row = this.table.getRows()[number - 1];
    if (!row) return;
    await row.scrollTo("center", false);
    const cell = row.getCell(field) || row.getCells()[1];
    this.table.addRange(cell, cell);
    this.focus();
  }

  focus() {
    this.place.querySelector(".tabulator-tableholder").focus({ preventScroll: true });
  }

  withNewRow() {
    const [rows, [, last]] = [this.rows(), this.selected()];
    const blank = (field) => (field === "maptype" ? "VALUE" : "");
    const cells = this.fields.map((field, index) => (last && CARRIED_OVER.includes(field) ? rows[last][index] : blank(field)));
    return [rows.toSpliced(last + 1, 0, cells), last + 1];
  }

  withoutSelected() {
    const [first, last] = this.selected();
    return [this.rows().toSpliced(first, first && last - first + 1), first];
  }

  /** Each rule's label and first row. */
  rules() {
    const found = new Map();
    this.rows().map((cells) => this.#named(cells)).forEach((row, number) => {
      const [label, first] = found.get(row[this.group]) ?? [];
      const own = [row[this.group], row.rulename || row.targettable].filter(Boolean).join(" ");
      if (number) found.set(row[this.group], [row.rulename ? own : (label ?? own), first ?? number]);
    });
    this.#rules = found;
    return [...found.values()];
  }

  mark(problems) {
    this.#marks = Map.groupBy(problems, (each) => each.row);
    this.table.getRows().forEach((row) => this.#paint(row));
    this.#showLive();
  }

  #paint(row) {
    const marks = this.#marks.get(row.getPosition()) ?? [];
    const group = (each) => each && each.getData()[this.fields.indexOf(this.group)];
    Object.assign(row.getElement().dataset, { mark: marks[0]?.severity ?? "", isFirst: group(row) !== group(row.getPrevRow()) });
    row.getElement().querySelector(".place")?.replaceChildren(
      element("span", { className: "mark", title: marks.map((each) => each.message).join("\n") }),
      element("span", { className: "line" }, this.lines[row.getPosition()] ?? row.getPosition() + 1),
      element("span", { className: "rule" }, this.#rules.get(group(row))?.[0] ?? ""),
    );
  }

  /** As a spreadsheet does, in one step. The sheet grows to take all rows, and one cell fills the whole selection. */
  async #paste(event) {
    event.preventDefault();
    const block = cellsOf(event.clipboardData.getData("text/plain"));
    const columns = this.table.getRanges()[0]?.getColumns().map((each) => Number(each.getField())).filter(Number.isInteger) ?? [];
    const [rows, [first, last]] = [this.rows(), this.selected()];
    const [top, left] = [first || 1, columns.length ? Math.min(...columns) : 0];
    const isOne = block.length === 1 && block[0].length === 1;
    const filled = isOne ? Array(last - first + 1).fill(Array(columns.length || 1).fill(block[0][0])) : block;
    if (filled.some((cells) => cells.slice(this.header.length - left).some(Boolean))) {
      return this.refuse("Nothing was pasted: it has more columns than there are from here on.");
    }
    filled.forEach((cells, down) => {
      const old = rows[top + down] ?? this.header.map(() => "");
      rows[top + down] = old.map((cell, index) => cells[index - left] ?? cell);
    });
    await this.replace(rows, top);
    this.onChange(false);
  }

  #showLive() {
    const messages = (this.#marks.get(this.#typing?.row) ?? []).map((each) => element("p", {}, each.message));
    document.getElementById("live")?.replaceChildren(...messages);
  }

  #named = (cells) => Object.fromEntries(this.fields.map((field, index) => [field, cells[index]]));

  #ruleOf(row) {
    const order = this.#named(row.getData()).ruleorder;
    return this.rows().slice(1).map(this.#named).filter((each) => each.ruleorder === order);
  }

  #activeCell = () => this.table.getRanges()[0]?.getStructuredCells()[0]?.[0];

  #startTyping(event) {
    const isLetter = event.key.length === 1 && !(event.ctrlKey || event.metaKey || event.altKey);
    if (!(isLetter || event.key === "F2")) return;
    event.preventDefault();
    this.#typed = isLetter ? event.key : undefined;
    this.#activeCell()?.edit();
  }

  #takeTyped() {
    const typed = this.#typed;
    this.#typed = undefined;
    return typed;
  }

  #type(typing) {
    this.#typing = typing;
    this.#showLive();
    this.onChange(true);
  }

  #closed(move) {
    const { row, column } = this.#typing;
    this.#typing = null;
    const next = Number(column) + ({ left: -1, right: 1 }[move] ?? 0);
    if (move) this.focus();
    if (next !== Number(column) && next in this.header) this.select(row, String(next));
    this.onChange(false);
  }
}
