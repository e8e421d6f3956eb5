// The server's answers, as the page reads them. This file is only for the type checker.

type Status =
  | "not-started"
  | "running"
  | "waiting"
  | "paused"
  | "passed"
  | "skipped"
  | "failed"
  | "cancelled"
  | "abandoned"
  | "stopped"
  | "queued"
  | "no-change"
  | "undone"
  | "partly-undone";
type Answer = "yes" | "always" | "everywhere" | "ahead" | "no" | "nobody_to_ask";
type Basis = "verified" | "self-reported" | "exit-only" | "approved";

type Asked = { id: number; time: string; node: string | null; answer: Answer | null; comment: string };
type CallQuestion = Asked & {
  kind: "call";
  what: string;
  target: string;
  undo: string;
  action: string;
  offer: string[];
  is_for_once: boolean;
};
type AgentQuestion = Asked & { kind: "agent"; text: string; options: string[] };
type Question = CallQuestion | AgentQuestion | (Asked & { kind: "gate"; text: string });
type Check = Pick<NodeRow, "id" | "status" | "basis" | "runtime"> & { command: string | null };
type QuestionDetail = { checks: Check[]; may_spread: boolean };

type Card = {
  run_id: string;
  name: string;
  kind: "graph" | "interactive" | "save" | "command";
  status: Status;
  pause: string | null;
  project: string;
  started: string;
  updated: string;
  seconds: number;
  cost_usd: number;
  cost_complete: boolean;
  calls: number;
  gaps: number;
  questions: OpenQuestion[];
  tasks: string[];
  open_tasks: number;
  batch: string | null;
  /** It only prepares or judges the work of its batch. */
  is_step: boolean;
  /** The run whose merge it checks. */
  checks: string | null;
  nodes: number;
  nodes_done: number;
  nodes_failed: number;
  nodes_running: number;
  /** Those of the failed ones that were only stopped. */
  nodes_stopped: number;
  undone: "partly" | "wholly" | null;
  is_no_change: boolean;
};
type DamagedCard = { run_id: string; error: string };

type NodeRow = {
  id: string;
  status: Status;
  basis: Basis | null;
  runtime: string | null;
  item: string | null;
  seconds: number | null;
  cost_usd: number | null;
  calls: number;
  refused: number;
  depends_on: string[];
  is_gate: boolean;
  instances: NodeRow[];
  spans: [start: number, seconds: number | null, ending: Status | null][];
  wait: { why: string; until: string | null; fault: string | null } | null;
};
type Run = {
  tasks: { name: string; goal: string; worktrees: string[] }[];
  nodes: NodeRow[];
  workspaces: string[];
  folders: string[];
  notices: { node: string | null; text: string; is_gap: boolean }[];
  worktrees: { name: string; reference: string | null; changed: number }[];
};
type Attempt = {
  started: string;
  round: number;
  prompt: string;
  next: { is: string } | null;
  seconds: number | null;
  fault: string | null;
  detail: string;
  check: { command: string; output: string } | null;
  cost_usd: number | null;
  tokens: { input: number; output: number } | null;
};
type NodeDetail = {
  detail: string;
  attempts: Attempt[];
  replies: (string | null)[];
  /** Of each reply that is drawn as Markdown. */
  bodies: (Markdown[] | null)[];
  questions: Question[];
};
type Call = {
  call: number;
  time: string;
  node: string | null;
  origin: "agent" | "runtime" | "user" | "check";
  tool: string;
  action: string;
  outcome: "allow" | "snapshot" | "confirm" | "deny";
  rule: string;
  reason: string;
  answer: Answer | null;
  granted: string[];
  asked: [string, Answer][];
  exit: number | null;
  hosts: string[];
  refused_hosts: string[];
  output: string;
};

type CallResult = "waiting" | "running" | "not-run" | "refused" | "cut-short" | "failed" | "succeeded";
type Calls = { earlier: number; counts: Record<string, number>; calls: [Call, CallResult][] };

/** A dependency or build folder is one of these, with a `summary` of what changed in it. */
type ChangedFile = { path: string; change: "added" | "modified" | "deleted"; role: string | null; summary?: string };
type Step = {
  workspace: string;
  time: string;
  point: string;
  is_undone: boolean;
  files: ChangedFile[] | null;
  calls: Pick<Call, "call" | "node" | "tool" | "action">[];
};
type Wish = { workspace: string; point?: string; node?: string; step?: number; overwrite?: boolean; take?: string[] };
type UndoPlan = {
  seal: string;
  is_empty: boolean;
  changes: Change[];
  /** What is or may be the user's own. It is kept, unless the wish takes it. */
  yours: { path: string; why: string; git: string[] | null }[];
  runs: { id: string; title: string }[];
  kept: string[];
  kept_shared: string[];
  merged: string[];
  kept_refs: string[];
  kept_on_remote: string[];
  git_kept: boolean;
  moved_back: string[];
  new_secrets: string[];
  open_files: string[];
  stranded: { path: string; why: string; perhaps_at: string | null }[];
  together_with: string[];
};
type Entry = { name: string; kind: "folder" | "file" | "secret" | "other" };
type Viewed = { entries: Entry[] } | { text: string };

/** What `GET /run/ID/api/NAME` answers. */
type Reads = {
  run: Run;
  node: NodeDetail;
  asked: Question & { is_open: boolean };
  calls: Calls;
  question: QuestionDetail;
  diff: Change[];
  steps: Step[];
  file: Viewed;
};

type Attributes = Record<string, string | number | boolean | null | undefined | ((event: never) => unknown)>;
type Tag = { name: string; attributes: Attributes; children: (Tag | string)[] };
type View = Tag | string | false | null | undefined | View[];
