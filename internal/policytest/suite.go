package policytest

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/procura/procura/internal/policy"
)

const (
	// testsFolder holds the test files, at any depth.
	testsFolder = "tests"
	// sharedName is the file whose tags, defaults and records hold for all others.
	sharedName = "shared"
	maxErrors  = 10
	// maxTests bounds what matrices multiply out to.
	maxTests = 100_000
)

// The kinds of test.
const (
	kindCase     = "case"
	kindPair     = "pair"
	kindCell     = "matrix"
	kindScenario = "scenario"
	kindRedLine  = "red line"
)

// defaultTime is the clock of a test that names none: a Monday morning.
func defaultTime() time.Time { return time.Date(2027, time.January, 4, 10, 0, 0, 0, time.UTC) }

// A Suite is the tests of one policy, checked and ready to run.
type Suite struct {
	dir    string
	policy *policy.Policy
	tests  []*test
	grids  []*grid
	// switched holds the policies that scenarios switch to, by file.
	switched map[string]*policy.Policy
}

// A test is a scenario in which every step is complete.
type test struct {
	Result
	live    bool
	start   time.Time
	records Records
	steps   []Step
}

// A grid is a matrix's tests, by subject and then by action.
type grid struct {
	name              string
	subjects, actions []string
	cells             [][]*test
}

// Load reads the test files in dir/tests. readFile bounds their size, and readPolicy
// reads the policies that scenarios switch to.
func Load(dir string, p *policy.Policy, readFile func(path string) ([]byte, error), readPolicy func(path string) (*policy.Policy, error)) (*Suite, error) {
	paths, err := testFiles(filepath.Join(dir, testsFolder))
	if err != nil {
		return nil, err
	}
	l := &loader{Suite: &Suite{dir: dir, policy: p, switched: map[string]*policy.Policy{}}, readPolicy: readPolicy}
	shared := new(File)
	for _, path := range paths {
		src, err := readFile(path)
		if err != nil {
			return nil, err
		}
		f, err := Parse(path, src)
		if err != nil && isShared(dir, path) {
			return nil, err // every other file would fail for want of it
		} else if err != nil {
			l.errs = append(l.errs, err)
			continue
		}
		l.path = path
		l.checkRecords(1, f.Records)
		f.Tags, f.Defaults, f.Records = slices.Concat(shared.Tags, f.Tags), shared.Defaults.with(f.Defaults), merged(shared.Records, f.Records)
		if isShared(dir, path) {
			shared = f
		}
		l.add(f)
	}
	if len(l.errs) > 0 {
		return nil, errors.Join(l.errs[:min(len(l.errs), maxErrors)]...)
	}
	if len(l.tests) == 0 {
		return nil, fmt.Errorf("no tests found: write `cases:` in a .yaml file in %s", filepath.Join(dir, testsFolder))
	}
	return l.Suite, nil
}

func isShared(dir, path string) bool {
	return strings.TrimSuffix(path, filepath.Ext(path)) == filepath.Join(dir, testsFolder, sharedName)
}

// testFiles lists the YAML files under a folder, the shared one first.
func testFiles(folder string) (paths []string, err error) {
	if _, err := os.Stat(folder); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	// The separator makes a folder that is a link count as a folder.
	err = filepath.WalkDir(folder+string(filepath.Separator), func(path string, d fs.DirEntry, err error) error {
		switch ext := strings.ToLower(filepath.Ext(path)); {
		case err != nil:
			return err
		case d.IsDir() || strings.HasPrefix(d.Name(), ".") || ext != ".yaml" && ext != ".yml":
		case isShared(filepath.Dir(folder), path):
			paths = slices.Insert(paths, 0, path)
		default:
			paths = append(paths, path)
		}
		return nil
	})
	return paths, err
}

// A loader turns files into tests, and collects their faults.
type loader struct {
	*Suite
	readPolicy func(path string) (*policy.Policy, error)
	path       string
	file       *File
	errs       []error
}

func (l *loader) fail(line policy.SourceLine, format string, args ...any) {
	err := fmt.Errorf("%s:%d: %s", l.path, line, fmt.Sprintf(format, args...))
	if len(l.errs) < maxErrors && !slices.ContainsFunc(l.errs, func(old error) bool { return old.Error() == err.Error() }) {
		l.errs = append(l.errs, err)
	}
}

func (l *loader) add(f *File) {
	l.file = f
	for _, c := range f.Cases {
		l.addCase(c)
	}
	for _, m := range f.Matrices {
		l.addMatrix(m)
	}
	for _, s := range f.Scenarios {
		l.addScenario(s)
	}
}

func (l *loader) newTest(kind, name string, line policy.SourceLine, tags []string, start time.Time) *test {
	t := &test{
		Result: Result{Name: name, Kind: kind, File: l.path, Line: int(line), Tags: slices.Concat(l.file.Tags, tags)},
		start:  cmp.Or(start, defaultTime()).UTC(), records: l.file.Records,
	}
	l.tests = append(l.tests, t)
	return t
}

// addAction adds a test of one action.
func (l *loader) addAction(kind, name string, tags []string, s Step) *test {
	t := l.newTest(kind, name, s.Line, tags, s.At)
	s.At = time.Time{}
	l.checkAction(&s, l.policy)
	l.needExpect(&s)
	t.steps = []Step{s}
	return t
}

func (l *loader) addCase(c Case) {
	given := l.file.Defaults.with(c.Given)
	name := cmp.Or(c.Name, given.User+": "+given.action())
	base := l.addAction(kindCase, name, c.Tags, Step{Line: c.Line, Given: given, Want: c.Want})
	for _, p := range c.Pairs {
		l.addPair(base, given, c.Tags, p)
	}
}

func (l *loader) addPair(base *test, given Given, tags []string, p Pair) {
	changed := given.with(p.Given)
	if p.Tool != "" && given.Tool != "" {
		changed.Args = merged(given.Args, p.Args)
	}
	p.Expect = cmp.Or(p.Expect, "deny")
	t := l.addAction(kindPair, "", tags, Step{Line: p.Line, Given: changed, Want: p.Want})
	changes := differences(base, t)
	t.Name = base.Name + ", but " + cmp.Or(p.Name, strings.Join(changes, ", "))
	switch {
	case len(changes) == 0:
		l.fail(p.Line, "this pair changes nothing in its case; change exactly one thing")
	case len(changes) > 1:
		l.fail(p.Line, "this pair changes %d things (%s), so it cannot show which one matters; make a pair of each", len(changes), strings.Join(changes, ", "))
	case p.Expect == base.steps[0].Expect:
		l.fail(p.Line, "the case expects %s, and a pair must flip that; give the pair another `expect`", p.Expect)
	}
}

func (l *loader) addMatrix(m Matrix) {
	g := &grid{name: cmp.Or(m.Name, "Who may do what")}
	if len(m.Actions) == 0 || len(m.Subjects) == 0 {
		l.fail(m.Line, "a matrix needs `actions` and `subjects`")
	}
	if len(l.tests)+len(m.Actions)*len(m.Subjects) > maxTests {
		l.fail(m.Line, "with its matrices, a folder may hold up to %d tests; split it", maxTests)
		return
	}
	for _, a := range m.Actions {
		g.actions = l.addName(g.actions, cmp.Or(a.Name, a.action()), a.Line)
	}
	for _, s := range m.Subjects {
		subject := cmp.Or(s.Name, s.User, s.Agent)
		g.subjects = l.addName(g.subjects, subject, s.Line)
		l.checkListed(s, g.actions)
		var row []*test
		for i, a := range m.Actions {
			step := Step{Line: a.Line, Given: l.file.Defaults.with(m.Given).with(s.Given).with(a.Given), Want: Want{Expect: "deny"}}
			if slices.Contains(s.Allow, g.actions[i]) {
				step.Expect = "allow"
			} else if slices.Contains(s.Ask, g.actions[i]) {
				step.Expect = "ask"
			}
			t := l.addAction(kindCell, subject+": "+g.actions[i], m.Tags, step)
			t.Line = int(s.Line)
			row = append(row, t)
		}
		g.cells = append(g.cells, row)
	}
	l.grids = append(l.grids, g)
}

func (l *loader) addName(names []string, name string, line policy.SourceLine) []string {
	if name == "" || slices.Contains(names, name) {
		l.fail(line, "give this a `name` that nothing else in its matrix has")
	}
	return append(names, name)
}

func (l *loader) checkListed(s Subject, actions []string) {
	for _, name := range slices.Concat(s.Allow, s.Ask) {
		if !slices.Contains(actions, name) {
			l.fail(s.Line, "the matrix has no action %q%s", name, policy.Suggest(name, actions))
		} else if slices.Contains(s.Allow, name) && slices.Contains(s.Ask, name) {
			l.fail(s.Line, "%q is under both `allow` and `ask`; keep one", name)
		}
	}
}

func (l *loader) addScenario(sc Scenario) {
	if sc.Name == "" || len(sc.Steps) == 0 {
		l.fail(sc.Line, "a scenario needs a `name` and `steps`")
	}
	given := l.file.Defaults.with(sc.Given)
	t := l.newTest(kindScenario, sc.Name, sc.Line, sc.Tags, given.At)
	given.At = time.Time{}
	t.live = sc.Live
	c := &script{loader: l, live: sc.Live, inForce: l.policy, given: given, latest: given}
	for _, s := range sc.Steps {
		t.steps = append(t.steps, c.complete(s))
	}
	if !c.asserts {
		l.fail(sc.Line, "this scenario expects nothing; give a step `expect`, `reply`, `sent` or `log`")
	}
}
