// The files of a run's workspace, as they are now.

import { h } from "./dom.js";
import { address, parameter, read, some, whenRead } from "./state.js";
import { folderName } from "./words.js";

/** @param {Card} card @param {Run} run */
export function filesView(card, run) {
  const folder = parameter("folder") ?? run.folders[0];
  if (!folder) return h("p.panel.quiet", {}, "This run has no workspace.");
  const path = parameter("path") ?? "";
  const parts = path.split("/").filter(Boolean);
  const to = (/** @type {string[]} */ names, root = folder) => ({
    href: address(card, { view: "files", folder: root, path: names.join("/") }),
  });
  const entry = (/** @type {Entry} */ { name, kind }) => {
    if (kind === "folder" || kind === "file") return h("a", to([...parts, name]), kind === "file" ? name : `${name}/`);
    return h("span.quiet", {}, `${name} (${kind === "secret" ? "secret" : "link or special file"}, not shown)`);
  };
  const content = whenRead(read(card, "file", { folder, path }), (viewed) => {
    if ("text" in viewed) {
      const { shown, more } = some(`text ${path}`, viewed.text.replace(/\r?\n$/, "").split(/\r?\n/), 2000);
      return [
        h(
          "div.lines.file",
          {},
          shown.map((line, index) => h("div", { "data-line": index + 1 }, line)),
        ),
        more,
      ];
    }
    const sorted = viewed.entries.toSorted((a, b) => Number(b.kind === "folder") - Number(a.kind === "folder"));
    const { shown, more } = some(`entries ${path}`, sorted, 500);
    return [
      shown.length > 0 ? h("div.entries", {}, shown.map(entry)) : h("p.quiet", {}, "This folder is empty."),
      more,
    ];
  });
  const trail = parts.map((name, index) => [" / ", h("a", to(parts.slice(0, index + 1)), name)]);
  const others = run.folders.filter((root) => root !== folder).map((root) => h("a", to([], root), folderName(root)));
  return h(
    "section.panel",
    {},
    h("div.heading", {}, h("h2", {}, h("a", to([]), folderName(folder)), trail), h("span.gap"), others),
    content,
  );
}
