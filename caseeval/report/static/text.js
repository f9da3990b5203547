// Text into the page. It only ever becomes text nodes. Direction follows caseeval/direction.py.

const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]/;
const WORD = /\p{L}[\p{L}\p{M}]*/gu;
const LITERAL = /(?<![\w~./\\@:-])[\w~./\\@:-]*[./\\@:-]\w[\w~./\\@:?=&%#+-]*/g;
const QUOTED = /“[^“”\n]*”|«[^«»\n]*»|"[^"\n]*"/g;

const byId = id => document.getElementById(id);
const dataOf = part => JSON.parse(part.querySelector("script").textContent);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// An element of a kind such as "span.tag.lost". Children that are null or false are skipped.
function make(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

function direction(text) {
  if (!RIGHT_TO_LEFT.test(text)) return "ltr";
  const prose = text.replace(LITERAL, " ");
  const words = prose.replace(QUOTED, " ").match(WORD) ?? prose.match(WORD) ?? [];
  const leftward = words.filter(word => RIGHT_TO_LEFT.test(word[0])).length;
  return leftward && 2 * leftward >= words.length ? "rtl" : "ltr";
}

// A block in which each line has its own direction. A mark is {start, end, title}.
function textBlock(text, marks = [], isCode = false) {
  if (!RIGHT_TO_LEFT.test(text)) return make("div.text", marked(text, 0, text.length, marks));
  let start = 0;
  const lines = text.split("\n").map(line => {
    const parts = isolated(text, start, start + line.length, marks, [QUOTED, LITERAL]);
    start += line.length + 1;
    const element = make("div", line ? parts : make("br"));
    return Object.assign(element, {dir: isCode ? "ltr" : direction(line)});
  });
  return make("div.text", lines);
}

function isolated(text, start, end, marks, [pattern, ...inner]) {
  if (!pattern) return marked(text, start, end, marks);
  const parts = [];
  let at = start;
  for (const match of text.slice(start, end).matchAll(pattern)) {
    const first = start + match.index, last = first + match[0].length;
    const island = make("bdi", isolated(text, first, last, marks, inner));
    island.dir = direction(match[0]);
    parts.push(...isolated(text, at, first, marks, inner), island);
    at = last;
  }
  return [...parts, ...isolated(text, at, end, marks, inner)];
}

// Marks may overlap, so the text is cut wherever one starts or ends.
function marked(text, start, end, marks) {
  const inside = marks.flatMap(mark => [mark.start, mark.end]).filter(at => start < at && at < end);
  const cuts = [...new Set([start, ...inside, end])].sort((a, b) => a - b);
  return cuts.slice(1).map((last, index) => {
    const first = cuts[index], part = text.slice(first, last);
    const over = marks.find(mark => mark.start <= first && last <= mark.end);
    return over ? Object.assign(make("mark", part), {title: over.title}) : part;
  });
}

// A search takes its words literally, in any letter case, with or without Arabic's vowel marks.
function searchPattern(words) {
  const marks = "[\u0640\u064b-\u065f\u0670]*", alifs = "اأإآٱ";
  const letters = [...(words ?? "").replace(new RegExp(marks, "g"), "")].map(own =>
    alifs.includes(own) ? `[${alifs}]` : own.replace(/[.*+?^${}()|[\]\\]/, "\\$&"));
  return letters.length ? new RegExp(letters.join(marks) + marks, "gi") : null;
}

function matches(text, pattern) {
  const found = pattern ? [...text.matchAll(pattern)].slice(0, 200) : [];
  return found.map(own => ({start: own.index, end: own.index + own[0].length, title: "match"}));
}

// A long text by its two ends, since an answer often comes last; or around what was searched for.
function excerpt(whole, pattern, longest) {
  const lines = whole.trim().split(/\s*\n\s*/);
  const text = lines.join(lines.length > 5 ? " ↵ " : "\n");
  if (text.length <= longest) return text;
  const found = pattern ? text.search(pattern) : -1;
  const start = Math.max(0, found - longest / 3);
  const parts = found < 0
    ? [text.slice(0, longest / 2), " … ", text.slice(-longest / 2)]
    : [start ? "… " : "", text.slice(start, start + longest), " …"];
  return parts.join("").toWellFormed();
}

// A long request opens at its first difference.
for (const request of document.querySelectorAll(".requests .text")) {
  request.scrollTop = (request.querySelector("mark")?.offsetTop ?? 0) - request.clientHeight / 2;
}
