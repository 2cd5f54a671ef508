# Every other file starts from these.
defaults:
  user: ana
  purpose: salary review
  at: 2027-01-04T10:00:00Z # a Monday
records:
  directory GET /people/ana: {id: ana, name: Ana Silva, department: finance, home_address: 12 Alder Road}
  directory GET /people/ben: {id: ben, name: Ben Okafor, department: finance, home_address: 7 Birch Lane}
  directory GET /people/cara: {id: cara, name: Cara Novak, department: sales, home_address: 3 Cedar Close}
  directory GET /people/outsider: null
  payroll GET /salaries/ana: {employee: ana, salary: 5200, bank_account: GB00 TEST 0000 0001, tax_id: QQ000001A}
  payroll GET /exports/x1: &export {id: x1, department: finance, month: 2027-01, requested_by: ana}
  payroll POST /departments/finance/exports: *export
