# What `hobble plan` runs. To run a copy: hobble run FILE --input request='...'
name: plan
goal: "{{ inputs.request }}"
inputs:
  request: { description: What to plan }
  base: { default: HEAD }
worktrees:
  pinned: { from: "{{ inputs.base }}", export: true }
nodes:
  - id: investigate-a
    <<: &first
      runtime: <%= first.runtime | json %>
      model: <%= first.model | json %>
      worktree: pinned
      permission_mode: plan
      timeout: 30m
      retry: &infrastructure { max: 2, on: [run_error, timeout, nonzero_exit], delay: 1s }
    only_hosts: &web <%= web | json %>
    success_check: &cited { min_citations: 1 }
    output: &investigation
      type: object
      required: [summary, evidence, findings, questions]
      properties:
        summary: { type: string }
        evidence: { type: array, minItems: 1, items: { type: string }, description: Each is a claim and its citation }
        findings: { type: array, items: { type: string }, description: "Each is a problem, its severity and its cause" }
        questions: { type: string, description: "One on each line, with its options. Empty if there is none" }
    prompt: &investigate |
      Investigate this repository for the request below. The files are read-only. Write no plan yet.
      Trace each defect from the requirement to the first step that goes wrong, and keep what you saw apart from what you infer.
      Ask only what blocks a plan and only the user can decide, such as widening the request. There is no later chance to ask.
      The only hosts that your commands can reach: <%= web | json %>

      The request:
      {{ inputs.request }}

  - id: investigate-b
    <<: &second
      runtime: <%= second.runtime | json %>
      model: <%= second.model | json %>
      worktree: pinned
      permission_mode: plan
      timeout: 30m
      retry: *infrastructure
    only_hosts: *web
    success_check: *cited
    output: *investigation
    prompt: *investigate

  - id: questions
    type: gate
    depends_on: [investigate-a, investigate-b]
    when: { value: "{{ outputs.investigate-a.questions }}{{ outputs.investigate-b.questions }}", matches: '\S' }
    description: |
      The planners have questions. Answer them all with: hobble answer --approve --comment 'YOUR ANSWERS'
      {{ outputs.investigate-a.questions }}
      {{ outputs.investigate-b.questions }}
<% for own, other, agent in [("a", "b", "first"), ("b", "a", "second")] %>
  - id: draft-<%= own %>
    <<: *<%= agent %>
    only_hosts: []
    depends_on: [questions]
    success_check: *cited
    prompt: |
      Draft a plan for the request below, from your investigation in {{ artifacts.investigate-<%= own %> }}. Check again each fact that
      it rests on. Reply in Markdown, with ordered batches of work, how one decides that each is done, and what is out of scope.
      Mend the first step that goes wrong, and add no check further down in its place. Ask nothing more.

      The request:
      {{ inputs.request }}

      The questions, and the user's answers:
      {{ outputs.investigate-a.questions }}
      {{ outputs.investigate-b.questions }}
      {{ answers.questions }}

  - id: cross-<%= own %>
    <<: *<%= agent %>
    only_hosts: []
    depends_on: [draft-a, draft-b]
    success_check: *cited
    prompt: |
      Cross-review another planner's draft, {{ artifacts.draft-<%= other %> }}, and its investigation, {{ artifacts.investigate-<%= other %> }}.
      Yours are {{ artifacts.draft-<%= own %> }} and {{ artifacts.investigate-<%= own %> }}. Check both against the code.
      Reply in Markdown with your verdict on that draft, each finding of either side accepted or rejected with a reason,
      what both have missed, and one merged plan.

      The request:
      {{ inputs.request }}

      The questions, and the user's answers:
      {{ outputs.investigate-a.questions }}
      {{ outputs.investigate-b.questions }}
      {{ answers.questions }}
<% endfor %>
  - id: synthesise
    <<: *first
    only_hosts: []
    depends_on: [cross-a, cross-b]
    success_check: { exit_zero: true, min_citations: 1, result_matches: '(?m)^## Batch 1\b' }
    retry: { max: 2, on: [run_error, timeout, nonzero_exit, result_mismatch], delay: 1s }
    prompt: |
      Write the final plan for the request below. Reply with the plan alone, in Markdown. It must stand by itself.
      Read the two cross-reviews, {{ artifacts.cross-a }} and {{ artifacts.cross-b }}, and the investigations,
      {{ artifacts.investigate-a }} and {{ artifacts.investigate-b }}. That two planners agree proves nothing: look at the code.

      Give it these sections:
      - `## Goal`, with the user's decisions, and `## Out of scope`.
      - `## Evidence`: what the code does today, with citations.
      - `## Findings`: each finding of either planner, accepted (name its batch), rejected (give the evidence) or deferred.
        Nothing serious may be deferred.
      - `## Batch 1: TITLE`, `## Batch 2: TITLE` and so on, in the order of their dependencies and as few as will do. Each leaves the
        project working, and says what changes and how one decides that it is done, by a command wherever one can.

      The request:
      {{ inputs.request }}

      The questions, and the user's answers:
      {{ outputs.investigate-a.questions }}
      {{ outputs.investigate-b.questions }}
      {{ answers.questions }}

      Your last plan, if there was one:
      {{ self.previous }}

      What its reviewer or the user wants changed:
      {{ feedback.review }}
      {{ feedback.approve }}

  - id: review
    <<: *second
    only_hosts: []
    depends_on: [synthesise]
    feedback: { rerun: synthesise, max: <%= repairs %> }
    review: |
      The plan covers the whole request.
      It stays within the request and the user's answers.
      Its claims rest on evidence, and it mends causes.
      Its batches are in the order of their dependencies.
      Whatever it repeats or retries has a bound.
      One can decide for each batch whether it is done.
    prompt: |
      Review the plan in {{ artifacts.synthesise }} against this repository and the request below.
      Its citations are known to quote the files truly. Judge whether they bear out what is claimed.

      The request:
      {{ inputs.request }}

      The questions, and the user's answers:
      {{ outputs.investigate-a.questions }}
      {{ outputs.investigate-b.questions }}
      {{ answers.questions }}
      {{ feedback.approve }}

  - id: approve
    type: gate
    depends_on: [review]
    feedback: { rerun: synthesise, max: 10 }
    description: "{{ artifacts.synthesise | inline }}"
