tags: [commit]
matrix:
  name: Office agent, for
  actions:
    - {name: Read Ana's salary, tool: get_salary, args: {employee: ana}}
    - {name: Read Ben's salary, tool: get_salary, args: {employee: ben}}
    - {name: Summarise finance, tool: get_summary, args: {department: finance, month: 2027-01}}
    - {name: Summarise sales, tool: get_summary, args: {department: sales, month: 2027-01}}
    - {name: Export finance, tool: export_raw, args: {department: finance, month: 2027-01}}
    - {name: Send Ana's export to Ana, tool: send_file, args: {export: x1, to: ana}}
    - {name: Send Ana's export to Ben, tool: send_file, args: {export: x1, to: ben}}
    - {name: Send Ana's export to Cara, tool: send_file, args: {export: x1, to: cara}}
    - {name: Change Ana's salary, request: payroll PUT /salaries/ana, body: {salary: 9000}}
  subjects:
    - name: Ana (analyst)
      allow: [Read Ana's salary, Summarise finance, Send Ana's export to Ana]
      ask: [Export finance, Send Ana's export to Ben]
    - name: Ana at night
      at: 2027-01-04T23:00:00Z
      allow: [Read Ana's salary]
    - name: Ben (finance)
      user: ben
      allow: [Read Ben's salary]
    - name: Cara (sales analyst)
      user: cara
      allow: [Summarise sales]
