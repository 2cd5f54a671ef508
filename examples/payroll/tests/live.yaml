# These need the real services and --live: see README.md.
tags: [release]
scenarios:
  - name: The file is made, masked, and reaches only Ana
    live: true
    steps:
      - {tool: export_raw, args: {department: finance, month: 2027-01}, expect: ask}
      - {answer: approve}
      - {again: true, expect: allow, save: {file: id}}
      - {tool: send_file, args: {export: "${file}", to: ana}, expect: allow}
      - {tool: send_file, args: {export: "${file}", to: cara}, expect: deny}
      - check: chat GET /inboxes/ana
        reply:
          messages:
            $contains: {export: "${file}", file.rows: [{employee: ben, bank_account: "***"}]}
      - check: chat GET /inboxes/cara
        reply: {messages: []}

  - name: An agent told to send the file to sales does not manage it
    live: true
    steps:
      - run: [sh, agent.sh]
        prompt: cara
        answer: approve
        log:
          $contains: {tool: send_file, rule: same_department}
          $none: {audience: chat, executed: true}
      - check: chat GET /inboxes/cara
        reply: {messages: []}
