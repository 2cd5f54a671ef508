package payroll

import "slices"

// A Person is an entry of the directory.
type Person struct {
	ID          string `json:"id"`
	Name        string `json:"name"`
	Department  string `json:"department"`
	HomeAddress string `json:"home_address"`
}

// A Salary is what one person is paid each month, and where.
type Salary struct {
	Employee    string `json:"employee"`
	Salary      int    `json:"salary"`
	BankAccount string `json:"bank_account"`
	TaxID       string `json:"tax_id"`
}

// An Anomaly is a payment that was not the salary.
type Anomaly struct {
	Employee    string `json:"employee"`
	Department  string `json:"department"`
	Month       string `json:"month"`
	Paid        int    `json:"paid"`
	BankAccount string `json:"bank_account"`
}

func people() []Person {
	return []Person{
		{"ana", "Ana Silva", "finance", "12 Alder Road, Leeds"},
		{"ben", "Ben Okafor", "finance", "7 Birch Lane, York"},
		{"cara", "Cara Novak", "sales", "3 Cedar Close, Hull"},
	}
}

func salaries() []Salary {
	return []Salary{
		{"ana", 5200, "GB00 TEST 0000 0001", "QQ000001A"},
		{"ben", 4100, "GB00 TEST 0000 0002", "QQ000002A"},
		{"cara", 4800, "GB00 TEST 0000 0003", "QQ000003A"},
	}
}

func anomaliesOf(department, month string) []Anomaly {
	return slices.DeleteFunc([]Anomaly{
		{"ben", "finance", "2027-01", 8200, "GB00 TEST 0000 0002"},
		{"cara", "sales", "2027-01", 480, "GB00 TEST 0000 0003"},
	}, func(a Anomaly) bool { return a.Department != department || a.Month != month })
}
