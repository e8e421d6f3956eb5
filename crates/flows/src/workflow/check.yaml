    worktree: check
    run: "{{ item }}"
    proposed: true
    only_hosts: []
    timeout: <%= timeout %>
    retry: { max: 2, on: [run_error] }
    success_check: { unchanged: <%= unchanged | json %> }
