# The policy that a scenario switches to: payroll takes no writes.
version: 1
services:
  payroll:
    url: http://127.0.0.1:8470/payroll
    read_only: true
    tools:
      export_raw:
        request: POST /departments/{department}/exports
        body: {month: string}
        scope: anomalies:export
