# What `hobble build` runs first: the user's commands, as its checks run them, on the commit that it starts from.
name: baseline
concurrency: 1
inputs:
  base: { default: HEAD }
  checks: { default: <%= commands | json | json %> }
worktrees:
  check: { from: "{{ inputs.base }}", throwaway: true }
nodes:
  - id: baseline
    for_each: "{{ inputs.checks }}"
<% include "check.yaml" %>
