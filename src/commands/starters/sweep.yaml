# Make one kind of change in many files, with an agent for each, in a private checkout.
#   hobble run graphs/sweep.yaml --input task="Replace moment with date-fns" --input test="npm test"
#   hobble integrate
name: sweep
goal: "{{ inputs.task }}"
inputs:
  task: { description: The change to make everywhere }
  test: { description: The command that runs the tests }
budget_usd: 20
concurrency: 1 # Raise it if the files do not depend on each other.
nodes:
  - id: find
    worktree: sweep
    permission_mode: plan
    prompt: "List the files that need this change, and change nothing: {{ inputs.task }}"
    output:
      type: object
      required: [files]
      additionalProperties: false
      properties:
        files: { type: array, maxItems: 100, items: { type: string } }
  - id: edit
    depends_on: [find]
    worktree: sweep
    for_each: "{{ outputs.find.files }}"
    allowed_tools: [Read, Glob, Grep, Edit]
    prompt: "Make this change in {{ item }}, and in no other file: {{ inputs.task }}"
  - id: finish
    depends_on: [edit]
    use: tested-change
    worktree: sweep
    with:
      task: "This change was made file by file: {{ inputs.task }}. Mend whatever it left broken."
      test: "{{ inputs.test }}"
