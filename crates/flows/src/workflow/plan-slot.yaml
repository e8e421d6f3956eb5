
  - id: draft-%own%
    <<: *%agent%
    only_hosts: []
    depends_on: [questions]
    success_check: *cited
    prompt: |
      Draft a plan for the request below, from your investigation in {{ artifacts.investigate-%own% }}. Check again each fact that
      it rests on. Reply in Markdown, with ordered batches of work, how one decides that each is done, and what is out of scope.
      Mend the first step that goes wrong, and add no check further down in its place. Ask nothing more.

      The request:
      {{ inputs.request }}

      The questions, and the user's answers:
      {{ outputs.investigate-a.questions }}
      {{ outputs.investigate-b.questions }}
      {{ answers.questions }}

  - id: cross-%own%
    <<: *%agent%
    only_hosts: []
    depends_on: [draft-a, draft-b]
    success_check: *cited
    prompt: |
      Cross-review another planner's draft, {{ artifacts.draft-%other% }}, and its investigation, {{ artifacts.investigate-%other% }}.
      Yours are {{ artifacts.draft-%own% }} and {{ artifacts.investigate-%own% }}. Check both against the code.
      Reply in Markdown with your verdict on that draft, each finding of either side accepted or rejected with a reason,
      what both have missed, and one merged plan.

      The request:
      {{ inputs.request }}

      The questions, and the user's answers:
      {{ outputs.investigate-a.questions }}
      {{ outputs.investigate-b.questions }}
      {{ answers.questions }}
