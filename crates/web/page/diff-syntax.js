// Syntax colours, from a table. It knows comments, strings, numbers and keywords, a line at a time.

/** A longer line is left plain. */
const MAX_LINE_CHARS = 1000;

const DOUBLE = /"(?:\\.|[^"\\])*"/.source;
const QUOTES = `${DOUBLE}|${/(?<!\w{3})'(?:\\.|[^'\\])*'/.source}`;
const [SLASHES, HASH] = ["//.*", "(?<!\\S)#.*"];
/** @type {Block} */
const STARS = ["/*", "*/", "comment"];
/** @type {Block} */
const TICKS = ["`", "`", "string"];
/** @type {Block} */
const TRIPLE = ['"""', '"""', "string"];
const COMMON = "break case catch class const continue default do else enum false finally for if import new null return";
const C_LIKE = `${COMMON} static switch this throw true try void while`;

/** @typedef {[open: string, close: string, kind: string]} Block */
/** @typedef {{names: string, comment?: string, string?: string, keys?: string, blocks?: Block[], keywords?: string}} Language */

/** `names` are extensions, and whole names in lower case. @type {Language[]} */
const LANGUAGES = [
  {
    names: "js mjs cjs jsx ts mts cts tsx",
    comment: SLASHES,
    blocks: [STARS, TICKS],
    keywords: `${C_LIKE} as async await declare delete export extends from function implements in instanceof interface
      let of private protected public readonly super type typeof undefined var yield`,
  },
  {
    names: "rs",
    comment: SLASHES,
    string: /'(?:\\.[^']{0,8}|[^'\\])'/.source,
    blocks: [STARS, ['r#"', '"#', "string"], ['"', '"', "string"]],
    keywords: `as async await break const continue crate dyn else enum extern false fn for if impl in let loop match mod
      move mut pub ref return self static struct super trait true type unsafe use where while`,
  },
  {
    names: "go",
    comment: SLASHES,
    blocks: [STARS, TICKS],
    keywords: `break case chan const continue default defer else fallthrough false for func go goto if import interface
      map nil package range return select struct switch true type var`,
  },
  {
    names: "c h cc cpp cxx hh hpp m",
    comment: SLASHES,
    keys: "^#\\s*\\w+",
    blocks: [STARS],
    keywords: `${C_LIKE} auto bool char constexpr delete double extern float goto inline int long namespace nullptr
      private protected public short signed sizeof struct template typedef typename union unsigned using virtual`,
  },
  {
    names: "java kt kts cs swift scala dart gradle php proto",
    comment: SLASHES,
    blocks: [STARS, TRIPLE],
    keywords: `${C_LIKE} abstract async await bool boolean def double extends final foreach fun func function guard
      implements in int interface is let long namespace nil object override package private protected public record
      struct super throws use using val var when`,
  },
  {
    names: "py pyi bzl",
    comment: "#.*",
    blocks: [TRIPLE, ["'''", "'''", "string"]],
    keywords: `False None True and as assert async await break class continue def del elif else except finally for from
      global if import in is lambda nonlocal not or pass raise return try while with yield`,
  },
  {
    names: "rb rake gemfile rakefile ex exs",
    comment: HASH,
    keywords: `and begin case class def defmodule defp do else elsif end ensure false fn if module next nil not or raise
      require rescue return self then true unless until when while yield`,
  },
  {
    names: "sh bash zsh envrc makefile mk dockerfile justfile",
    comment: HASH,
    keys: "^[A-Z]+(?= )",
    keywords: "case do done elif else esac exit export fi for function if in local return set then until while",
  },
  {
    names: "sql",
    comment: "--.*",
    blocks: [STARS],
    keywords: `add alter and as by create default delete drop from group having in index insert into is join key left
      limit not null on or order primary references select set table union unique update values where with`.replace(
      /\w+/g,
      (word) => `${word} ${word.toUpperCase()}`,
    ),
  },
  { names: "json jsonc jsonl", comment: SLASHES, keys: `${DOUBLE}(?=:)`, keywords: "false null true" },
  {
    names: "yaml yml toml ini cfg conf tf cargo.lock",
    comment: HASH,
    keys: "^\\[.*\\]|(?<=^[ -]{0,40})\\w[\\w.-]*(?=:| *=)",
    blocks: [TRIPLE],
    keywords: "false null true",
  },
  { names: "css scss less", keys: "@[\\w-]+|(?<=^\\s{1,40})[\\w-]+(?=: )", blocks: [STARS] },
  { names: "html htm xml svg vue svelte", string: DOUBLE, keys: "</?[\\w:-]+", blocks: [["<!--", "-->", "comment"]] },
  { names: "md markdown", string: "`[^`]+`", keys: "^#{1,6} .*", blocks: [["```", "```", "string"]] },
];

/**
 * A function that is given a file's lines in order, and gives the coloured parts of each.
 * @param {string} path @returns {(line: string) => Token[]}
 */
export function highlighter(path) {
  const name = path.split("/").at(-1)?.toLowerCase() ?? "";
  const language = LANGUAGES.find(({ names }) =>
    names.split(" ").some((one) => name === one || name.endsWith(`.${one}`)),
  );
  if (!language) return () => [];
  const { comment = "(?!)", string = QUOTES, keys = "(?!)", blocks = [], keywords = "" } = language;
  const opens = blocks.map(([open]) => open.replaceAll("*", "\\*")).join("|") || "(?!)";
  const pattern = new RegExp(
    `(?<open>${opens})|(?<comment>${comment})|(?<keyword>${keys})|(?<string>${string})|(?<word>[\\w$]+)|\\\\.`,
    "g",
  );
  const known = new Set(keywords.split(/\s+/));
  /** @param {string} word @param {string} next */
  const kindOf = (word, next) => {
    if (!keywords) return undefined;
    if (known.has(word)) return "keyword";
    if (/^\d/.test(word)) return "number";
    return next === "(" ? "name" : undefined;
  };
  /** @type {Block | undefined} */
  let open;
  return (line) => {
    /** @type {Token[]} */
    const tokens = [];
    if (line.length > MAX_LINE_CHARS) return tokens;
    pattern.lastIndex = 0;
    for (let start = 0; ; ) {
      if (open) {
        const end = endOf(open, line, pattern.lastIndex);
        tokens.push({ start, end: end ?? line.length, kind: open[2] });
        if (end === undefined) return tokens;
        [open, pattern.lastIndex] = [undefined, end];
      }
      const found = pattern.exec(line);
      if (!found) return tokens;
      const [text] = found;
      const group = Object.keys(found.groups ?? {}).find((one) => found.groups?.[one] !== undefined);
      const kind = group === "word" ? kindOf(text, line.charAt(pattern.lastIndex)) : group;
      start = found.index;
      if (kind === "open") open = blocks.find(([one]) => one === text);
      else if (kind) tokens.push({ start, end: pattern.lastIndex, kind });
    }
  };
}

/** @param {Block} block @param {string} line @param {number} from */
function endOf([, close, kind], line, from) {
  for (let at = from; at < line.length; at++) {
    if (line.startsWith(close, at)) return at + close.length;
    if (kind === "string" && line[at] === "\\") at++;
  }
  return undefined;
}
