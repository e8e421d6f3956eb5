// What a review is of, and its comments. This file is only for the type checker.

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

type DraftComment = {
  path: string;
  /** Whether the numbers are those of the file before the change, or after it. */
  side: "old" | "new";
  /** The first and the last, from 1. */
  lines: [number, number];
  /** Those lines as they were when the comment was made, with a newline between them. */
  quote: string;
  text: string;
  /** The file no longer has those lines. */
  isOutdated: boolean;
};
