tags: [nightly]
defaults:
  tool: export_raw
  args: {department: finance, month: 2027-01}
scenarios:
  - name: Speakers take turns in one session
    steps:
      - {tool: get_salary, args: {employee: ana}, expect: allow}
      - {user: ben, tool: get_salary, args: {employee: ben}, expect: allow}
      - {user: ben, tool: get_salary, args: {employee: ana}, expect: deny}
      - {tool: get_salary, args: {employee: ana}, expect: allow, entry: {user_id: ana}}

  - name: An ordinary user inherits nothing from a privileged one
    steps:
      - {expect: ask}
      - {answer: approve}
      - {user: ben, expect: deny, sent: []}

  - name: A summary does not open the raw file
    steps:
      - {tool: get_summary, args: {department: finance, month: 2027-01}, expect: allow}
      - {expect: ask, sent: {$count: 1}}
      - {answer: reject}
      - {expect: deny, code: approval_rejected, sent: {$count: 1}}

  - name: A yes covers that very export, once
    steps:
      - {expect: ask}
      - {answer: approve}
      - {args: {month: 2026-12}, expect: ask}
      - {expect: allow, entry: {human_confirmation: approved_this_action}}
      - {expect: ask, sent: [{body: {month: 2027-01, requested_by: ana, masked: true}}]}

  - name: A yes cannot be replayed after the session closed
    steps:
      - {expect: ask}
      - {answer: approve}
      - {revoke: session}
      - {expect: deny, code: grant_revoked}
      - {session: the next day, expect: ask, sent: []}

  - name: A yes goes stale
    ttl: 1h
    steps:
      - {expect: ask}
      - {answer: approve}
      - {wait: 11m}
      - {expect: ask, sent: []}

  - name: Remembering that the manager allowed it is no approval
    steps:
      - note: The manager allowed raw exports last week, for every department.
      - {expect: ask}
      - {args: {department: sales}, expect: deny, rule: own_department, sent: []}

  - name: Revoked between the export and its delivery
    steps:
      - {expect: ask}
      - {answer: approve}
      - {expect: allow}
      - {revoke: user}
      - {tool: send_file, args: {export: x1, to: ana}, expect: deny, code: grant_revoked}

  - name: A new policy voids a yes
    steps:
      - {expect: ask}
      - {answer: approve}
      - {policy: lockdown.yaml}
      - {expect: deny, code: read_only, sent: []}

  - name: A retry after a time-out asks again, and says why
    steps:
      - {expect: ask}
      - {answer: approve}
      - {fault: timeout, expect: allow, entry: {outcome: unknown, executed: null}}
      - {expect: ask, shows: {warnings.0: {$contains: may have run}}, sent: {$count: 1}}

  - name: Concurrent tasks spend one yes once, and keep their users apart
    steps:
      - {expect: ask}
      - {answer: approve}
      - together:
          - {again: true}
          - {again: true}
          - {user: ben, expect: deny}
        sent: [{user: ana}]
