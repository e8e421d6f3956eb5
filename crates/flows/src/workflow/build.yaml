# What `hobble build` runs. To run a copy: hobble run FILE --input plan="$(cat PLAN.md)"
name: build
goal: "{{ inputs.goal }}"
concurrency: 1
inputs:
  plan: { description: "The plan, in Markdown" }
  base: { default: HEAD }
  checks: { default: %checks%, description: "Your own commands, as a JSON array" }%from_the_plan%
worktrees:
  pinned: { from: "{{ inputs.base }}", export: true }
  work: { from: pinned }
  check: { from: work, throwaway: true }
  review: { from: work, export: true }
  # None of the project's code runs here, so none can change what a reviewer is shown.
  history: { from: work, throwaway: true, setup: "true", copy: [] }
nodes:
  - id: contract
    <<: &reviewer
      runtime: %second%
      model: %second_model%
      permission_mode: plan
      only_hosts: []
      timeout: 30m
      retry: &infrastructure { max: 2, on: [run_error, timeout, nonzero_exit], delay: 1s }
    worktree: pinned
    output:
      type: object
      required: [questions%batch_names%]
      properties:
        questions: { type: string, description: "One on each line, with its options. Empty if there is none" }
        batch-1: &criteria
          type: object
          required: [commands, assertions]
          properties:
            commands: { type: array, maxItems: 20, items: { type: string, pattern: '\S' } }
            assertions: { type: array, minItems: 1, maxItems: 20, items: { type: string, pattern: '\S' } }%more_criteria%
    prompt: |
      Write the acceptance criteria for the plan below, before any of its code exists. They cannot be changed later.
      - `commands` are shell commands that must exit with 0 once the batch is done, and after every later batch. They run at the
        root of a fresh copy, with no network, and may install nothing. None may rest on what another leaves behind.
        Use the project's own tests, and a command wherever one will do.
      - `assertions` are statements that a reviewer can decide by reading the code. They too must hold after every later batch.
      - `questions` is for what only the user can settle before the work starts.

      The batches:%batch_list%

      The plan:
      {{ inputs.plan }}

  - id: questions
    type: gate
    depends_on: [contract]
    when: { value: "{{ outputs.contract.questions }}", matches: '\S' }
    description: |
      The plan leaves this open. Answer with: hobble answer --approve --comment 'YOUR ANSWERS'
      If your answers change the criteria, use --reject instead, and they are written again.
      {{ outputs.contract.questions }}

      The criteria: {{ artifacts.contract | inline }}

  - id: start
    depends_on: [questions]
    <<: &history { worktree: history, permission_mode: plan, only_hosts: [] }
    run: git log -1 --format=format:%H
%batches%
  - id: catch-up
    depends_on: [review-%last%]
    <<: *builder
    merge: ["@target"]
    prompt: |
      The target branch moved while the plan below was built here. Keep what both sides meant.

      {{ inputs.plan }}

  - id: mend
    <<: *builder
    depends_on: [catch-up]
    when: { value: "{{ feedback.verify }}{{ feedback.review }}", matches: '\S' }
    prompt: |
      Mend the finished work on the plan below, which may have been merged with newer commits, and commit.
      Weaken no test. Its criteria are in {{ artifacts.contract }}. What failed:
      {{ feedback.verify }}
      {{ feedback.review }}

      The plan:
      {{ inputs.plan }}

  - id: verify
    depends_on: [mend]
    for_each: "{{ inputs.checks }}%commands%"
    feedback: { rerun: mend, max: %repairs% }
%check%
  - id: diff
    <<: *history
    depends_on: [verify]
%diff%
  - id: review
    <<: *reviewer
    worktree: review
    depends_on: [diff]
    when: { node: diff, matches: '\S' }
    feedback: { rerun: mend, max: %repairs% }
    review: "%assertions%"
    prompt: |
      Review this commit as a whole. The work on the plan below was accepted, and has since been merged with newer commits or mended.
      {{ artifacts.diff }} has what changed since then. Nothing that either side meant may be lost.
      The commands in {{ artifacts.contract }} have passed on this commit.

      The plan:
      {{ inputs.plan }}
