fragment: tested-change
description: Make a change, and go back to it with the test output until the tests pass
substitutions: [task, test]
exit: test
nodes:
  - id: change
    allowed_tools: [Read, Glob, Grep, Edit, Write, Bash]
    timeout: 45m
    prompt: |
      {{ with.task }}

      Your work is checked with: {{ with.test }}
      Do not weaken or remove a test to make it pass. End with a short summary of what you changed.

      What failed last time, if anything:
      {{ feedback.test }}
  - id: test
    depends_on: [change]
    run: "{{ with.test }}"
    feedback: { rerun: change, max: 3 }
