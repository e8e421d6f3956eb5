name: 1.10
inputs: [dir, ~]
concurrency: 0_20
on_fail: continue
x-shared: &shared {timeout: 90s, permission_mode: plan, id: ignored}
nodes:
  - id: 007
    <<: [{timeout: 1h}, *shared]
    cwd: '{{ inputs.dir }}/é'
    prompt: |
      {{self.timeout}} {{{ inputs.dir }}} {{ user }}
      {{ artifacts.last }} {{artifacts.last|inline}}
    depends_on: [last]
  - {id: last, runtime: replay, script: calls.jsonl, cwd: null, allowed_tools: [Read]}
---
not: [read
