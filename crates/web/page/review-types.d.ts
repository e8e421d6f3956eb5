// Diffs and their comments. This file is only for the type checker.

/**
 * A `task`, with `worktree` for one of its tries, and `since` for a commit that a review saw (several with commas
 * between). Or else a `node`, a `step` or a `question`. With none of them, the run.
 */
type DiffQuery = {
  task?: string;
  worktree?: string;
  since?: string;
  node?: string;
  step?: string | number;
  question?: string | number;
};

type DiffFile = {
  id: string;
  path: string;
  from: string | null;
  change: "added" | "modified" | "deleted" | "renamed";
  role: "test" | "build" | "acted-on-by-other-tools" | null;
  added: number;
  removed: number;
  bytes: number;
  remarks: string[];
};
/** The change in one folder or worktree. `workspace` is empty if it is from commits. */
type Change = {
  workspace: string;
  worktree: string | null;
  note: string | null;
  why_unknown: string | null;
  files: DiffFile[];
  folders: string[];
  git: string[];
  disputed: string[];
  together_with: string[];
};

type Side = "old" | "new";
type Token = { start: number; end: number; kind: string };
type DiffRow = {
  sign: string;
  text: string;
  end: string;
  pieces: string[];
  tokens: Token[];
  old?: number;
  new?: number;
};
type DiffText = { rows?: DiffRow[]; error?: string };
/** What the user has had shown of a file. `changes` counts how often that grew. */
type Unfolded = { ranges: [number, number][]; wholeRows: Set<DiffRow>; limit: number; changes: number };
type Commenting = { draft: string; file: DiffFile; comments: DraftComment[]; worktree: string | null; since?: string };

type DraftComment = {
  id: string;
  /** The try or other worktree, the id of the file in which it was last looked for, and the review that it was compared with. */
  worktree: string | null;
  file: string;
  since?: string;
  path: string;
  /** Whether the numbers are those of the file before the change, or after it. */
  side: Side;
  /** The first and the last, from 1. */
  lines: [number, number];
  /** Those lines as they were when the comment was made, with a newline between them. */
  quote: string;
  text: string;
  /** The file no longer has those lines. */
  isOutdated: boolean;
};
