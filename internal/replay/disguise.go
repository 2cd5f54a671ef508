package replay

import (
	"bytes"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/redact"
)

// personalFields matches the names of fields that hold who somebody is, or where.
const personalFields = `(?i)^(to|cc|bcc|from|sub|login)$|_by$|` +
	`(name|e_?mail|phone|mobile|address|street|birth\w*|user|owner|customer|employee|person|manager|approver|author|assignee|recipient|sender|member)(s|_?ids?)?$`

// A disguise takes people, keys and sensitive values out of a session.
type disguise struct {
	names
	users     map[string]bool
	personal  *regexp.Regexp
	email     *regexp.Regexp
	compared  []string // the fields that rules hold against user.id
	sensitive []string
	unwatched func(string) string
}

func newDisguise(g *gate.Gate, entries []*Entry, policies versions) (*disguise, error) {
	d := &disguise{
		names:    names{known: map[string]bool{}, lengths: map[string][]int{}, given: map[string]string{}},
		users:    map[string]bool{},
		personal: regexp.MustCompile(personalFields),
		email:    regexp.MustCompile(`[\pL\d._+-]+@[\pL\d-]+(\.[\pL\d-]+)+`),
	}
	users, err := g.Store.Users()
	if err != nil {
		return nil, err
	}
	for _, p := range policies {
		users = slices.AppendSeq(users, maps.Keys(p.Users))
		d.learnPolicy(p)
	}
	for _, e := range entries {
		d.learnEntry(e)
		users = append(users, e.Line.User)
	}
	for _, user := range users {
		d.users[user] = true
		d.add(user)
	}
	d.unwatched, err = g.Unwatched(entries[0].Line.Session)
	return d, err
}

func (d *disguise) learnPolicy(p *policy.Policy) {
	comparison := regexp.MustCompile(`(\w+)\)?\s*[!=]=\s*user\.id\b|\buser\.id\s*(?:[!=]=|in)\s*(?:\w+\.)+(\w+)`)
	literal := regexp.MustCompile(`\buser\.id\s*(?:[!=]=|in)\s*(\[[^\]]*\]|` + quoted + `)`)
	text := string(p.YAML())
	for _, m := range comparison.FindAllStringSubmatch(text, -1) {
		d.compared = append(d.compared, m[1]+m[2])
	}
	for _, m := range literal.FindAllStringSubmatch(text, -1) {
		for _, name := range regexp.MustCompile(quoted).FindAllString(m[1], -1) {
			d.add(name)
		}
	}
	d.learnText(text)
	for _, attributes := range p.Users {
		doc, _ := json.Marshal(attributes) // it was stored as JSON
		d.learnJSON(doc)
	}
	for _, s := range p.Services() {
		for _, t := range s.Tools() {
			d.sensitive = append(d.sensitive, t.Sensitive...)
			d.learnApprovers(t.Approver)
		}
	}
	slices.Sort(d.sensitive)
	d.sensitive = slices.Compact(d.sensitive)
}

// learnApprovers takes for names the strings that an `approver` can give, as
// opposed to those that it compares.
func (d *disguise) learnApprovers(approver *policy.Expr) {
	if approver == nil {
		return
	}
	for _, m := range regexp.MustCompile(`(?:^|[?:])\s*(`+quoted+`)`).FindAllStringSubmatch(approver.Source, -1) {
		d.add(m[1])
	}
}

func (d *disguise) learnEntry(e *Entry) {
	l := &e.Line
	if !strings.HasPrefix(l.By, "cred_") && !strings.HasPrefix(l.By, gate.HostPrefix) {
		d.add(l.By)
	}
	d.learnText(l.Resource + " " + l.Purpose)
	facts, _ := l.Facts.MarshalJSON() // they were read from JSON
	docs := []jsontext.Value{facts, l.Data}
	if l.Audience != action.Tunnels { // a tunnel's address is nobody's home
		docs = append(docs, l.Args)
	}
	if in := e.Input; in != nil {
		docs = slices.AppendSeq(docs, maps.Values(in.Records))
		for _, g := range in.Chain {
			docs = append(docs, g.User.Attributes)
		}
	}
	for _, doc := range docs {
		d.learnJSON(doc)
	}
}

func (d *disguise) learnText(text string) {
	for _, address := range d.email.FindAllString(text, -1) {
		d.add(address)
	}
}

func (d *disguise) learnJSON(doc []byte) {
	redact.Rewrite(doc, func(s redact.Scalar) string {
		if d.learnText(s.Text); !s.Name && d.isPersonal(s.Field) && len(s.Text) > 1 && len(s.Text) < 512 {
			d.add(s.Text)
		}
		return s.Text
	})
}

func (d *disguise) isPersonal(field string) bool {
	return field != "" && (d.personal.MatchString(field) || slices.Contains(d.compared, field))
}

func (d *disguise) text(s string) string { return d.replace(d.secrets(s)) }

func (d *disguise) secrets(s string) string { return redact.Keys(d.unwatched(s)) }

func (d *disguise) json(doc jsontext.Value) jsontext.Value {
	if len(doc) == 0 {
		return doc
	}
	doc, _ = redact.Mask(doc, d.sensitive) // it was read as JSON
	doc, _ = redact.Rewrite(doc, func(s redact.Scalar) string {
		// A user may be called "user" or 42, and so may a field or an amount.
		if s.Name && (!d.users[s.Text] || d.isPersonal(s.Text)) && !strings.Contains(s.Text, "@") || s.Number && !d.isPersonal(s.Field) {
			return d.secrets(s.Text)
		}
		return d.text(s.Text)
	})
	return doc
}

// entry disguises an entry in place. then is its policy, if it is an action.
func (d *disguise) entry(e *Entry, then *policy.Policy) {
	l := &e.Line
	for _, s := range []*string{&l.User, &l.By, &l.Session, &l.Instance, &l.Resource, &l.Purpose, &l.Reason, &l.Error, l.Command} {
		if s != nil {
			*s = d.text(*s)
		}
	}
	if l.Code == action.LookupFailed || l.Code == action.NotConnected || l.Error != "" {
		l.Reason, l.Error = withoutAddresses(l.Reason), withoutAddresses(l.Error)
	}
	if e.Input == nil || len(e.Input.Chain) == 0 || e.Input.Chain[0].Host == "" {
		l.Host = "" // it may be the machine's name
	}
	if l.Args = d.json(l.Args); l.Kind == audit.KindApproval {
		l.Data = nil // a digest of the action as it really was
	}
	l.Data = d.json(l.Data)
	if facts, err := l.Facts.MarshalJSON(); err != nil || l.Facts.UnmarshalJSON(d.json(facts)) != nil {
		l.Facts = nil
	}
	if e.Input != nil {
		d.input(e.Input, then)
	}
}

// withoutAddresses cuts a failure's text where it starts to quote the network's.
func withoutAddresses(text string) string {
	before, _, _ := strings.Cut(text, ": ")
	return before
}

func (d *disguise) input(in *policy.Input, then *policy.Policy) {
	in.Call.Resource, in.Call.Args = d.text(in.Call.Resource), d.json(in.Call.Args)
	if in.Call.BodyHash != "" {
		in.Call.BodyHash = "***" // it would confirm a guess at a name
	}
	for _, name := range slices.Sorted(maps.Keys(in.Records)) {
		record := d.json(in.Records[name])
		if mask := []byte("***"); bytes.Count(record, mask) > bytes.Count(in.Records[name], mask) {
			in.Withheld = append(in.Withheld, "a sensitive field of a record")
		}
		in.Records[name] = record
	}
	for _, g := range in.Chain {
		g.User.Attributes = d.json(withAttributes(g.User.Attributes, then.Users[g.User.Name()]))
		g.User.ID, g.Session, g.Instance, g.Purpose = d.text(g.User.ID), d.text(g.Session), d.text(g.Instance), d.text(g.Purpose)
		for i, pattern := range g.Resources {
			g.Resources[i] = d.text(pattern)
		}
	}
	for i := range in.History.Denied {
		denial := &in.History.Denied[i]
		if denial.Resource = d.text(denial.Resource); denial.Bypass != nil {
			denial.Bypass.Resource = d.text(denial.Bypass.Resource)
		}
	}
}

// withAttributes moves what the policy says of a user into the grant. The bundle
// then needs no list of users, and another policy need not know the pseudonyms.
func withAttributes(own jsontext.Value, listed map[string]jsontext.Value) jsontext.Value {
	if len(listed) == 0 {
		return own
	}
	all := map[string]jsontext.Value{}
	_ = json.Unmarshal(own, &all) // there may be none
	maps.Copy(all, listed)
	doc, _ := json.Marshal(all, lenient())
	return doc
}
