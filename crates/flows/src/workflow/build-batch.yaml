
  - id: implement-%n%
    <<: %builder%
    depends_on: [%after%]
    prompt: |
      Implement one batch of the plan below, and commit it: {{ inputs.batch-%n% }}
      Earlier batches are done. Leave later ones alone, do nothing that the plan does not ask for, and weaken no test.
      These criteria must hold: {{ outputs.contract.batch-%n% }}
      The commands will run in a fresh copy of your commit with no network, as will those of earlier batches and these: {{ inputs.checks }}

      If this batch has been here before, mend what failed. Findings that are not `open` need no work:
      {{ feedback.check-%n% }}
      {{ feedback.review-%n% }}

      The plan:
      {{ inputs.plan }}

      Any questions, and the user's answers:
      {{ outputs.contract.questions }}
      {{ answers.questions }}

  - id: check-%n%
    depends_on: [implement-%n%]
    for_each: "{{ inputs.checks }}%commands%"
    feedback: { rerun: implement-%n%, max: %repairs% }
%check%
  - id: diff-%n%
    <<: *history
    depends_on: [check-%n%]
%diff%
  - id: review-%n%
    <<: *reviewer
    worktree: review
    depends_on: [diff-%n%]
    feedback: { rerun: implement-%n%, max: %repairs% }
    review: "%assertions%"
    prompt: |
      Review this commit, which is to complete one batch of the plan below: {{ inputs.batch-%n% }}
      The diff is in {{ artifacts.diff-%n% }}. The commands in {{ artifacts.contract }} have passed on this commit, up to this batch's,
      and printed {{ artifacts.check-%n% }}. Look for defects beyond the criteria too, for weakened tests and for work out of scope.

      The plan:
      {{ inputs.plan }}

      Any questions, and the user's answers:
      {{ outputs.contract.questions }}
      {{ answers.questions }}
