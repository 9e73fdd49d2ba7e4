// The names that can stand at the caret, in a cell of a rule.

const MOST = 12;
const KEYWORDS = /^(and|as|asc|between|case|date|desc|distinct|else|end|false|from|in|is|like|not|null|or|text|then|true|when)$/;

/** The tables of a rule's rows, by the name that its expressions know them by. */
function aliases(rule) {
  const named = rule.map((row) => row.sourcetable?.toLowerCase().match(/^\s*(?:\w+\.)?(\w+)(?:\s+(?:as\s+)?(\w+))?\s*$/));
  return new Map(named.filter(Boolean).map(([, table, alias]) => [alias ?? table, table]));
}

function candidates(names, field, rule, word) {
  const own = (table, name) => (Object.hasOwn(table, name) ? table[name] : []);
  if (field === "maptype") return names.map_types;
  if (field === "sourcetable") return Object.keys(names.sources);
  if (field === "targettable") return Object.keys(names.targets);
  if (field === "targetcolumn") return own(names.targets, rule.find((row) => row.targettable)?.targettable.toLowerCase());
  if (field !== "sourcevalue") return [];
  const columns = [...aliases(rule)].flatMap(([alias, table]) => own(names.sources, table).map((column) => `${alias}.${column}`));
  return word.includes(".") ? columns : [...columns, ...names.functions.map((name) => `${name}(`)];
}

/** `rule` is its rows, each by field. Gives where the word before the caret starts, and what can replace it. */
export function complete(names, field, rule, before, isAsked) {
  const word = (field === "maptype" ? before : before.match(/[\w.]*$/)[0]).toLowerCase();
  const isInText = before.split("'").length % 2 === 0;
  if (!names || isInText || !(word || isAsked)) return { start: before.length, items: [] };
  const all = candidates(names, field, rule, word);
  const starting = all.filter((name) => name.toLowerCase().startsWith(word));
  const holding = all.filter((name) => name.includes(`.${word}`) || (word.length > 2 && name.includes(word)));
  const isKeyword = field === "sourcevalue" && KEYWORDS.test(word) && !isAsked;
  const isWhole = (/^\d/.test(word) || all.some((name) => name.toLowerCase() === word)) && !isAsked;
  return { start: before.length - word.length, isKeyword, items: isWhole ? [] : [...new Set([...starting, ...holding])].slice(0, MOST) };
}
