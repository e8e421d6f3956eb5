// What a task's page reads. This file is only for the type checker.

type Markdown = string | { kind: string; children: Markdown[]; address?: string; start?: number };

type Try = {
  try: string;
  runtime: string | null;
  status: Status;
  files: number;
  added: number;
  removed: number;
  touches_checks: boolean;
  attempts: number;
  cost_usd: number | null;
  is_chosen: boolean;
};
type TaskMessage = { from: string; body: Markdown[]; time?: string; node?: string; fault?: string | null };
type TaskCheck = { node: string; command: string; output: string; has_failed: boolean };
type TaskView = {
  summary: Omit<OpenTask, "state"> & {
    state: OpenTask["state"] | "integrated" | "discarded";
    obstacle: string | null;
    pull_request: string | null;
  };
  commits: string[];
  /** The commits that the user's last comment was about. */
  reviewed: string[] | null;
  checks: TaskCheck[];
  messages: TaskMessage[];
  at_work: string[];
  tries: Try[];
  pickable: string[];
  is_removed: boolean;
  days_to_undo: number;
};

type MergedTask = {
  outcome: "merged" | "already-merged" | "conflict" | "check-failed" | "left-out";
  check: "unchecked" | "skipped" | "seen" | "due" | "passed" | null;
  was_sent_back: boolean;
  brings: string[];
  why: string | null;
  hint: string | null;
  output: string | null;
};
type MergedBranch = {
  repository: string;
  branch: string;
  from: string;
  to: string;
  files: string[];
  submodules: string[];
  unchecked: { branch: string; commits: string[] }[];
  is_new_merge: boolean;
  is_checked_out: boolean;
};
type MergeReport = { branches: MergedBranch[]; tasks: MergedTask[]; left_out: { worktree: string }[] };
type PushPlan = {
  commit: string;
  remote: string;
  address: string;
  branch: string;
  remote_commit: string | null;
  base: string;
  repository: string | null;
  obstacle: string | null;
  url: string | null;
  title: string;
  body: string;
  files: unknown[];
  concerns: string[];
  was_opened?: boolean;
};
type TaskJob = {
  is_running: boolean;
  step: string | null;
  error: string | null;
  result: MergeReport | PushPlan | null;
  time: string;
};
