// The common parts of Markdown, built as elements. HTML stays text, and an image becomes a link.

import { h } from "./dom.js";

const INLINE =
  /`([^`\n]+)`|\*\*([^*\n]+)\*\*|\*([^*\s][^*\n]*)\*|!?\[([^[\]\n]*)\]\((https?:\/\/[^\s()]+)\)/g;
const BULLET = /^\s*(?:[-*+]|(\d+)[.)])\s+/;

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

export function markdown(text) {
  const lines = text.split(/\r?\n/);
  const blocks = [];
  let at = 0;
  const take = (fits) => {
    const start = at;
    while (at < lines.length && fits(lines[at])) at++;
    return lines.slice(start, at);
  };
  const isFence = (line) => line.trimStart().startsWith("```");
  const isPlain = (line) => line.trim() && !isFence(line) && !BULLET.test(line) && !/^(#+ |\||>)/.test(line);
  while (at < lines.length) {
    const line = lines[at];
    if (isFence(line)) {
      at++;
      blocks.push(h("pre", {}, take((each) => !isFence(each)).join("\n")));
      at++;
    } else if (BULLET.test(line)) {
      const start = line.match(BULLET)[1];
      const items = take((each) => BULLET.test(each)).map((each) =>
        h("li", {}, inline(each.replace(BULLET, ""))),
      );
      blocks.push(start ? h("ol", { start }, items) : h("ul", {}, items));
    } else if (line.startsWith("|")) {
      blocks.push(table(take((each) => each.startsWith("|"))));
    } else if (line.startsWith(">")) {
      blocks.push(
        h(
          "blockquote",
          {},
          inline(
            take((each) => each.startsWith(">"))
              .join("\n")
              .replace(/^> ?/gm, ""),
          ),
        ),
      );
    } else if (isPlain(line)) {
      blocks.push(h("p", {}, inline(take(isPlain).join("\n"))));
    } else {
      if (line.trim()) blocks.push(h("h4", {}, inline(line.replace(/^#+ /, ""))));
      at++;
    }
  }
  return h("div.prose", {}, blocks);
}
