package policytest

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"html"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/procura/procura/internal/redact"
)

// Text returns the report for a terminal. Unless verbose, it lists only failures.
func (r *Report) Text(verbose bool) string {
	var b strings.Builder
	for _, table := range r.Matrices {
		w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
		for _, row := range table.lines(redact.Visible) {
			fmt.Fprintln(w, strings.Join(row, "\t"))
		}
		fmt.Fprintln(w)
		w.Flush()
	}
	line := func(format string, args ...any) { fmt.Fprintln(&b, redact.Visible(fmt.Sprintf(format, args...))) }
	for _, t := range r.Tests {
		if t.Status == Failed {
			line("FAIL %s:%d: %s", t.File, t.Line, t.Name)
			for detail := range strings.SplitSeq(t.Failure, "\n") {
				line("    %s", detail)
			}
			line("")
		} else if verbose {
			line("%s %s:%d: %s", t.Status, t.File, t.Line, t.Name)
		}
	}
	for _, text := range r.summary() {
		line("%s", text)
	}
	return b.String()
}

// lines returns the table with a row for each action, since those have the
// longer names, and the headings first.
func (t *Table) lines(escape func(string) string) [][]string {
	lines := [][]string{{escape(t.Name)}}
	for _, action := range t.Actions {
		lines = append(lines, []string{escape(action)})
	}
	for _, row := range t.Rows {
		lines[0] = append(lines[0], escape(row.Subject))
		for i, cell := range row.Cells {
			text := string(cmp.Or(cell.Decision, "error"))
			if cell.Status == Failed {
				text = fmt.Sprintf("FAIL: %s, expected %s", text, cell.Expected)
			}
			lines[i+1] = append(lines[i+1], text)
		}
	}
	return lines
}

func (r *Report) summary() (lines []string) {
	if r.LeftOut == 0 { // else the tests that cover them may only not have run
		for _, name := range r.Coverage.Tools.Missing {
			lines = append(lines, "not covered: no test gets through "+name)
		}
		for _, name := range r.Coverage.Rules.Missing {
			lines = append(lines, "not covered: no test is refused by "+name)
		}
	}
	for _, m := range r.survivors() {
		lines = append(lines, "FAIL no test notices this mutant: "+m.Name)
	}
	c := r.Coverage
	lines = append(lines, fmt.Sprintf("coverage: %d of %d tools, %d of %d rules", c.Tools.Covered, c.Tools.Total, c.Rules.Covered, c.Rules.Total))
	if r.Mutants != nil {
		lines = append(lines, fmt.Sprintf("mutants: %d of %d caught", len(r.Mutants)-len(r.survivors()), len(r.Mutants)))
	}
	generated := 0
	for _, t := range r.Tests {
		if t.Kind == kindRedLine {
			generated++
		}
	}
	total := fmt.Sprintf("%d passed, %d failed (%d written, %d red lines)", r.Passed, r.Failed, r.Passed+r.Failed-generated, generated)
	if r.Skipped > 0 {
		total += fmt.Sprintf("; %d skipped without --live", r.Skipped)
	}
	return append(lines, total)
}

const (
	legend  = "allow: the agent may do it. ask: only after a person approves that very action. deny: it is refused."
	signOff = "Signed off by ____________________ on ____________"
)

// closing returns the paragraphs under the tables of a page to sign.
func (r *Report) closing() []string {
	lines := []string{legend, "Policy version " + r.PolicyVersion}
	for _, t := range r.Tests {
		if t.Status == Failed {
			lines = append(lines, "FAIL "+t.Name)
		}
	}
	return slices.Concat(lines, r.summary(), []string{signOff})
}

// Markdown returns the matrices and the summary, as a page to sign.
func (r *Report) Markdown() string {
	escape := func(text string) string {
		var b strings.Builder
		for _, c := range redact.Visible(text) {
			if strings.ContainsRune("\\`*_[]<>|&#~!$", c) {
				b.WriteByte('\\')
			}
			b.WriteRune(c)
		}
		return b.String()
	}
	var b strings.Builder
	b.WriteString("# What agents may do\n")
	for _, table := range r.Matrices {
		b.WriteString("\n")
		for i, row := range table.lines(escape) {
			if fmt.Fprintf(&b, "| %s |\n", strings.Join(row, " | ")); i == 0 {
				fmt.Fprintf(&b, "|%s\n", strings.Repeat("---|", len(row)))
			}
		}
	}
	for _, text := range r.closing() {
		fmt.Fprintf(&b, "\n%s\n", escape(text))
	}
	return b.String()
}

const pageHead = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>What agents may do</title>
<style>
body { font: 16px/1.5 system-ui, sans-serif; margin: 2rem; color: #1b1b1b; background: #fff; overflow-wrap: break-word }
table { border-collapse: collapse; margin-bottom: 2rem }
th, td { border: 1px solid #bbb; padding: .4rem .8rem; text-align: left }
th[scope=row] { font-weight: normal }
.allow { background: #d9f2dc } .ask { background: #fdf0c8 } .deny { color: #555 }
.FAIL { background: #a4161a; color: #fff; font-weight: bold }
</style>
<h1>What agents may do</h1>
`

// HTML returns what Markdown does, as a page that needs no other file.
func (r *Report) HTML() string {
	escape := func(text string) string { return html.EscapeString(redact.Visible(text)) }
	var b strings.Builder
	b.WriteString(pageHead)
	for _, table := range r.Matrices {
		lines := table.lines(escape)
		fmt.Fprintf(&b, "<table>\n<tr><th scope=col>%s</th></tr>\n", strings.Join(lines[0], "</th><th scope=col>"))
		for _, row := range lines[1:] {
			fmt.Fprintf(&b, "<tr><th scope=row>%s</th>", row[0])
			for _, cell := range row[1:] {
				class, _, _ := strings.Cut(cell, ":")
				fmt.Fprintf(&b, "<td class=%s>%s</td>", class, cell)
			}
			b.WriteString("</tr>\n")
		}
		b.WriteString("</table>\n")
	}
	for _, text := range r.closing() {
		fmt.Fprintf(&b, "<p>%s</p>\n", escape(text))
	}
	return b.String()
}

type junitSuite struct {
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string     `xml:"name,attr"`
	Class   string     `xml:"classname,attr"`
	File    string     `xml:"file,attr,omitempty"`
	Line    int        `xml:"line,attr,omitempty"`
	Failure *junitNote `xml:"failure"`
	Skipped *junitNote `xml:"skipped"`
}

type junitNote struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// JUnit returns the report as JUnit XML, in which each mutant is a test too.
func (r *Report) JUnit() string {
	suite := junitSuite{Name: "procura", Failures: r.Failed + len(r.survivors()), Skipped: r.Skipped}
	for _, t := range r.Tests {
		c := junitCase{Name: t.Name, Class: t.File, File: t.File, Line: t.Line}
		if first, _, _ := strings.Cut(t.Failure, "\n"); t.Status == Failed {
			c.Failure = &junitNote{first, t.Failure}
		} else if t.Status == Skipped {
			c.Skipped = &junitNote{Message: "needs --live"}
		}
		suite.Cases = append(suite.Cases, c)
	}
	for _, m := range r.Mutants {
		c := junitCase{Name: m.Name, Class: "mutants"}
		if !m.Caught {
			c.Failure = &junitNote{Message: "no test notices this mutant"}
		}
		suite.Cases = append(suite.Cases, c)
	}
	suite.Tests = len(suite.Cases)
	text, _ := xml.MarshalIndent(struct { // fails only for types that these are not
		XMLName xml.Name   `xml:"testsuites"`
		Suite   junitSuite `xml:"testsuite"`
	}{Suite: suite}, "", "  ")
	return xml.Header + string(text) + "\n"
}
