name: fix-the-total
nodes:
  - id: fix
    runtime: replay
    script: agent.jsonl
    prompt: Make the test pass.
    success_check:
      verify: { command: sh test.sh }
