# Review this branch from three sides at once, then check each finding. It changes nothing.
#   hobble run graphs/review.yaml --input base=main
#   hobble show
name: review
inputs:
  base: { default: main, description: The branch to compare with }
nodes:
  - id: diff
    permission_mode: plan
    run: git diff --merge-base {{ inputs.base }} --
  - id: look
    depends_on: [diff]
    when: { node: diff, result_matches: '\S' }
    for_each: [correctness, security, missing tests]
    permission_mode: plan
    prompt: |
      The file {{ artifacts.diff }} holds a diff of this project. Review it for {{ item }} only, and read the code around it.
      For each problem give the file, the line and a case that goes wrong. If there is none, say so.
  - id: report
    depends_on: [look]
    when: { node: diff, result_matches: '\S' }
    permission_mode: plan
    prompt: |
      The file {{ artifacts.look }} holds three reviews of the diff in {{ artifacts.diff }}.
      Check each finding against the code. List those that hold, worst first, each once.
