<%- macro criteria(kind, start, end) -%>
<% for n in range(start, end + 1) %>{{ outputs.contract.batch-<%= n %>.<%= kind %> }}<% endfor %>
<%- endmacro %>

<%- macro diff_since(batch, log_flags) %>
<%- set since = "{{ outputs.review-" ~ batch ~ ".commit }}" if batch else "{{ artifacts.start | inline }}" %>
    run: |
      if [ "$(git rev-parse HEAD)" = <%= since %> ]; then exit; fi
      git log --text --format='%h %s'<%= log_flags %> <%= since %>..HEAD -- > /tmp/diff || exit
      echo 'All of it, as one diff:' >> /tmp/diff
      git diff --text --no-ext-diff <%= since %> HEAD -- >> /tmp/diff || exit
      if [ "$(wc -c < /tmp/diff)" -le 4194304 ]; then cat /tmp/diff; exit; fi
      echo 'The diff is over 4 MiB. These paths changed:'
      git diff --name-status <%= since %> HEAD --
<% endmacro -%>

# What `hobble build` runs. To run a copy: hobble run FILE --input plan="$(cat PLAN.md)"
name: build
goal: "{{ inputs.goal }}"
concurrency: 1
inputs:
  plan: { description: "The plan, in Markdown" }
  base: { default: HEAD }
  checks: { default: <%= commands | json | json %>, description: "Your own commands, as a JSON array" }
  goal: { default: <%= goal | json %> }
<%- for heading in batches %>
  batch-<%= loop.index %>: { default: <%= heading | json %> }
<%- endfor %>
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
      runtime: <%= second.runtime | json %>
      model: <%= second.model | json %>
      permission_mode: plan
      only_hosts: []
      timeout: 30m
      retry: &infrastructure { max: 2, on: [run_error, timeout, nonzero_exit], delay: 1s }
    worktree: pinned
    output:
      type: object
      required: [questions<% for n in range(1, last + 1) %>, batch-<%= n %><% endfor %>]
      properties:
        questions: { type: string, description: "One on each line, with its options. Empty if there is none" }
        batch-1: &criteria
          type: object
          required: [commands, assertions]
          properties:
            commands: { type: array, maxItems: 20, items: { type: string, pattern: '\S' } }
            assertions: { type: array, minItems: 1, maxItems: 20, items: { type: string, pattern: '\S' } }
<%- for n in range(2, last + 1) %>
        batch-<%= n %>: *criteria
<%- endfor %>
    prompt: |
      Write the acceptance criteria for the plan below, before any of its code exists. They cannot be changed later.
      - `commands` are shell commands that must exit with 0 once the batch is done, and after every later batch. They run at the
        root of a fresh copy, with no network, and may install nothing. None may rest on what another leaves behind.
        Use the project's own tests, and a command wherever one will do.
      - `assertions` are statements that a reviewer can decide by reading the code. They too must hold after every later batch.
      - `questions` is for what only the user can settle before the work starts.

      The batches:
<%- for n in range(1, last + 1) %>
      - batch-<%= n %>: {{ inputs.batch-<%= n %> }}
<%- endfor %>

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
<% for n in range(1, last + 1) %>
<%#- The last review is of all the work. %>
<%- set first_reviewed = 1 if loop.last else n %>
  - id: implement-<%= n %>
    <<: <% if loop.first %>&builder { runtime: <%= first.runtime | json %>, model: <%= first.model | json %>, worktree: work, timeout: 1h, retry: *infrastructure }<% else %>*builder<% endif %>
    depends_on: [<%= "start" if loop.first else "review-" ~ (n - 1) %>]
    prompt: |
      Implement one batch of the plan below, and commit it: {{ inputs.batch-<%= n %> }}
      Earlier batches are done. Leave later ones alone, do nothing that the plan does not ask for, and weaken no test.
      These criteria must hold: {{ outputs.contract.batch-<%= n %> }}
      The commands will run in a fresh copy of your commit with no network, as will those of earlier batches and these: {{ inputs.checks }}

      If this batch has been here before, mend what failed. Findings that are not `open` need no work:
      {{ feedback.check-<%= n %> }}
      {{ feedback.review-<%= n %> }}

      The plan:
      {{ inputs.plan }}

      Any questions, and the user's answers:
      {{ outputs.contract.questions }}
      {{ answers.questions }}

  - id: check-<%= n %>
    depends_on: [implement-<%= n %>]
    for_each: "{{ inputs.checks }}<%= criteria("commands", 1, n) %>"
    feedback: { rerun: implement-<%= n %>, max: <%= repairs %> }
<% include "check.yaml" %>
  - id: diff-<%= n %>
    <<: *history
    depends_on: [check-<%= n %>]
<%=- diff_since(first_reviewed - 1, "") %>
  - id: review-<%= n %>
    <<: *reviewer
    worktree: review
    depends_on: [diff-<%= n %>]
    feedback: { rerun: implement-<%= n %>, max: <%= repairs %> }
    review: "<%= criteria("assertions", first_reviewed, n) %>"
    prompt: |
      Review this commit, which is to complete one batch of the plan below: {{ inputs.batch-<%= n %> }}
      The diff is in {{ artifacts.diff-<%= n %> }}. The commands in {{ artifacts.contract }} have passed on this commit, up to this batch's,
      and printed {{ artifacts.check-<%= n %> }}. Look for defects beyond the criteria too, for weakened tests and for work out of scope.

      The plan:
      {{ inputs.plan }}

      Any questions, and the user's answers:
      {{ outputs.contract.questions }}
      {{ answers.questions }}
<% endfor %>
  - id: catch-up
    depends_on: [review-<%= last %>]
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
    for_each: "{{ inputs.checks }}<%= criteria("commands", 1, last) %>"
    feedback: { rerun: mend, max: <%= repairs %> }
<% include "check.yaml" %>
  - id: diff
    <<: *history
    depends_on: [verify]
<%#- With each commit's own patch, so that a merge which dropped one side shows. -%>
<%=- diff_since(last, " -p --no-ext-diff") %>
  - id: review
    <<: *reviewer
    worktree: review
    depends_on: [diff]
    when: { node: diff, matches: '\S' }
    feedback: { rerun: mend, max: <%= repairs %> }
    review: "<%= criteria("assertions", 1, last) %>"
    prompt: |
      Review this commit as a whole. The work on the plan below was accepted, and has since been merged with newer commits or mended.
      {{ artifacts.diff }} has what changed since then. Nothing that either side meant may be lost.
      The commands in {{ artifacts.contract }} have passed on this commit.

      The plan:
      {{ inputs.plan }}
