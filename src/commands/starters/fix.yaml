# Make a change in a private checkout until the tests pass, then ask you.
#   hobble run graphs/fix.yaml --input task="..." --input test="cargo test"
#   hobble integrate
name: fix
goal: "{{ inputs.task }}"
inputs:
  task: { description: What to change }
  test: { description: The command that runs the tests }
nodes:
  - id: work
    use: tested-change
    worktree: fix
    with: { task: "{{ inputs.task }}", test: "{{ inputs.test }}" }
  - id: accept
    type: gate
    depends_on: [work]
    description: The tests pass. Keep this change? Reject with a comment to send it back.
