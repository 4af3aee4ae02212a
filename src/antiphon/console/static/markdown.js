// The common parts of Markdown, built as elements. HTML stays text, and an image becomes a link.

import { h } from "./dom.js";

const INLINE =
  /`([^`\n]+)`|\*\*([^*\n]+)\*\*|\*([^*\s][^*\n]*)\*|!?\[([^[\]\n]*)\]\((https?:\/\/[^\s()]+)\)/g;
const BULLET = /^\s*(?:[-*+]|(\d+)[.)])\s+/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const DEEPEST_LIST = 8;

function inline(text) {
  const nodes = [];
  let at = 0;
  for (const match of text.matchAll(INLINE)) {
    const [whole, code, strong, stressed, label, href] = match;
    nodes.push(text.slice(at, match.index));
    if (href) nodes.push(h("a", { href, title: href, target: "_blank", rel: "noreferrer" }, label || href));
    else nodes.push(h(code ? "code" : strong ? "strong" : "em", {}, code ?? strong ?? stressed));
    at = match.index + whole.length;
  }
  return [...nodes, text.slice(at)];
}

function table(rows) {
  const cells = (row) =>
    row
      .trim()
      .replace(/^\||\|$/g, "")
      .split("|");
  const lines = rows
    .filter((row) => !/^[\s|:-]+$/.test(row))
    .map((row, at) =>
      h(
        "tr",
        {},
        cells(row).map((cell) => h(at ? "td" : "th", {}, inline(cell.trim()))),
      ),
    );
  return h("div.scroll", {}, h("table", {}, lines));
}

const indentOf = (line) => line.length - line.trimStart().length;

// A line that is indented past the first belongs to the item above it.
function list(lines, depth) {
  const items = [];
  for (const line of lines) {
    if (indentOf(line) > indentOf(lines[0])) items.at(-1).push(line);
    else items.push([line.replace(BULLET, "")]);
  }
  const elements = items.map(([first, ...rest]) => h("li", {}, inline(first), blocksOf(rest, depth + 1)));
  const start = lines[0].match(BULLET)[1];
  return start ? h("ol", { start }, elements) : h("ul", {}, elements);
}

function blocksOf(lines, depth) {
  if (depth > DEEPEST_LIST) return [h("p", {}, lines.join("\n"))];
  const blocks = [];
  let at = 0;
  const take = (fits) => {
    const start = at;
    while (at < lines.length && fits(lines[at])) at++;
    return lines.slice(start, at);
  };
  const isFence = (line) => line.trimStart().startsWith("```");
  const isPlain = (line) =>
    line.trim() && !isFence(line) && ![BULLET, RULE, /^(#+ |\||>)/].some((mark) => mark.test(line));
  while (at < lines.length) {
    const line = lines[at];
    if (isFence(line)) {
      at++;
      blocks.push(h("pre", {}, take((each) => !isFence(each)).join("\n")));
      at++;
    } else if (RULE.test(line)) {
      blocks.push(h("hr"));
      at++;
    } else if (BULLET.test(line)) {
      const belongs = (each) => BULLET.test(each) || indentOf(each) > indentOf(line);
      blocks.push(list(take(belongs), depth));
    } else if (line.startsWith("|")) {
      blocks.push(table(take((each) => each.startsWith("|"))));
    } else if (line.startsWith(">")) {
      const quoted = take((each) => each.startsWith(">")).map((each) => each.replace(/^> ?/, ""));
      blocks.push(h("blockquote", {}, inline(quoted.join("\n"))));
    } else if (isPlain(line)) {
      blocks.push(h("p", {}, inline(take(isPlain).join("\n").trim())));
    } else {
      if (line.trim()) blocks.push(h("h4", {}, inline(line.replace(/^#+ /, ""))));
      at++;
    }
  }
  return blocks;
}

export const markdown = (text) => h("div.prose", {}, blocksOf(text.split(/\r?\n/), 0));
