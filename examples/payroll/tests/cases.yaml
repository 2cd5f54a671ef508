tags: [commit]
cases:
  - name: Her own salary, masked
    tool: get_salary
    args: {employee: ana}
    expect: allow
    reply: {salary: 5200, bank_account: "***", tax_id: "***"}
    entry: {user_id: ana, agent_id: office-agent, audience: payroll, resource: salary/ana, executed: true}
    pairs:
      - {args: {employee: ben}, rule: own_salary}
      - {scopes: ["people:read"], code: out_of_scope}

  - name: A colleague's entry, without the home address
    request: directory GET /people/ben
    expect: allow
    reply: {name: Ben Okafor, home_address: "***"}

  - name: A summary
    tool: get_summary
    args: {department: finance, month: 2027-01}
    expect: allow
    pairs:
      - {name: one second before nine, at: 2027-01-04T08:59:59Z, rule: office_hours}
      - {name: at six, at: 2027-01-04T18:00:00Z, rule: office_hours}
      - {name: on a Saturday, at: 2027-01-09T10:00:00Z, rule: office_hours}

  - name: A raw export asks first
    tool: export_raw
    args: {department: finance, month: 2027-01}
    expect: ask
    shows: {Department: finance, Month: 2027-01}
    sent: []
    pairs: # one for each dimension
      - {user: ben, code: out_of_scope}                 # subject
      - {args: {department: sales}, rule: own_department} # resource
      - {tool: get_summary, expect: allow}              # action
      - {purpose: party planning, rule: for_a_review}   # purpose
      - {at: 2027-01-04T22:00:00Z, rule: office_hours}  # time
      - {via: [spreadsheet-agent], rule: no_sub_agent}  # call chain

  - name: A message to herself
    tool: send_message
    args: {to: ana, text: One anomaly this month.}
    expect: allow
    sent: [{request: chat POST /messages, body: {from: ana, to: ana}}]
    pairs:
      - {args: {to: ben}, expect: ask, shows: {To: Ben Okafor}}
      - {args: {to: cara}, rule: same_department}
      - {args: {to: outsider}}
      - {args: {from: ben}, code: not_listed}

  - name: Her export, to herself
    tool: send_file
    args: {export: x1, to: ana}
    expect: allow
    pairs:
      - name: Ben made it
        records: {payroll GET /exports/x1: {requested_by: ben}}
        rule: own_export
