// A sheet's rows in Tabulator. Row 0 is the header, so a row's number is its place in `rows()`.

import { cellEditor } from "./cell_editor.js";
import { complete } from "./completion.js";
import { element } from "./page.js";

const WIDTHS = { ruleorder: 60, rulename: 140, maporder: 60, maptype: 95, targettable: 130, targetcolumn: 220, sourcetable: 140 };
const CARRIED_OVER = ["ruleorder", "targetschema", "targettable", "maporder"]; // to a new row, from the one above

export class Grid {
  names = null; // for completion
  #marks = new Map();
  #typing = null;
  #typed;

  /** `onChange(isTyping)` hears of every change, also while a cell is being edited. */
  constructor(place, fields, [header, ...rows], onChange) {
    Object.assign(this, { place, fields, header, onChange });
    const editor = cellEditor({
      takeTyped: () => this.#takeTyped(),
      complete: (cell, before, isAsked) => complete(this.names, fields[cell.getField()], this.#ruleOf(cell.getRow()), before, isAsked),
      typed: (cell, text) => this.#type({ row: cell.getRow().getPosition(), column: cell.getField(), text }),
      closed: (move) => this.#closed(move),
    });
    const size = (field) => (field === "sourcevalue" ? { minWidth: 300 } : { width: WIDTHS[field] ?? 120 });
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
      rowHeader: { formatter: (cell) => element("span", { className: "mark" }), width: 30, frozen: true, resizable: false },
      rowFormatter: (row) => this.#paint(row),
      layout: "fitColumns",
      height: "100%",
      editTriggerEvent: "dblclick",
      selectableRange: 1,
      selectableRangeRows: true,
      selectableRangeClearCells: true,
      selectableRangeClearCellsValue: "",
      clipboard: true,
      clipboardCopyStyled: false,
      clipboardCopyConfig: { rowHeaders: false, columnHeaders: false },
      clipboardCopyRowRange: "range",
      clipboardPasteParser: "range",
      clipboardPasteAction: "range",
      placeholder: "This sheet has no rules yet. Add a row.",
    });
    this.ready = new Promise((resolve) => this.table.on("tableBuilt", resolve));
    this.table.on("dataChanged", () => onChange(false));
    place.addEventListener("keydown", (event) => this.#startTyping(event));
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
    const cells = this.fields.map((field, index) => (last && CARRIED_OVER.includes(field) ? rows[last][index] : ""));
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
      if (number && !found.has(row.ruleorder)) found.set(row.ruleorder, [`${row.ruleorder} ${row.rulename || row.targettable}`, number]);
    });
    return [...found.values()];
  }

  mark(problems) {
    this.#marks = Map.groupBy(problems, (each) => each.row);
    this.table.getRows().forEach((row) => this.#paint(row));
    this.#showLive();
  }

  #paint(row) {
    const marks = this.#marks.get(row.getPosition()) ?? [];
    const order = (each) => each && each.getData()[this.fields.indexOf("ruleorder")];
    Object.assign(row.getElement().dataset, { mark: marks[0]?.severity ?? "", isFirst: order(row) !== order(row.getPrevRow()) });
    row.getElement().querySelector(".mark")?.setAttribute("title", marks.map((each) => each.message).join("\n"));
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
