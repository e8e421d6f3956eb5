// What the inbox reads. This file is only for the type checker.

type OpenTask = {
  task: string;
  goal: string;
  state: "needs-you" | "ready" | "failed" | "no-change" | "working" | "queued";
  run: string;
  files: number;
  added: number | null;
  removed: number | null;
  check: "passed" | "failed" | "none" | "changed-since";
  cost_usd: number | null;
  cost_complete: boolean;
  detail: string | null;
  waits_until: string | null;
  updated: string;
};
type StartChoices = { projects: { path: string; check: string | null }[]; runtimes: string[] };
type ResumePlan = { again: string[]; edited: string[]; undone: string[]; notes: string[] };
type OpenQuestion = Question & { tasks: string[]; goal: string | null; can_send_back: boolean };
