package e2e

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/procura/procura/examples/payroll"
	"github.com/procura/procura/internal/policytest"
	"github.com/procura/procura/internal/testenv"
)

func exampleFolder(t *testing.T, name string) string {
	return filepath.Join(testenv.Root(t), "examples", name)
}

func TestExamplesPassWithEveryMutantCaught(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"shop", "payroll"} {
		home := testenv.Home(t)
		temp := testenv.TempDir(t)
		// None of the user's state is needed, read or left behind.
		bare := home.Without("PROCURA_KEY_FILE").With("PROCURA_URL=http://127.0.0.1:1", "PROCURA_DATABASE_URL=postgres://127.0.0.1:1/none", "TMPDIR="+temp)
		report := policyReport(t, bare, 0, exampleFolder(t, name), "--mutate")
		if len(report.Mutants) < 9 || report.Coverage.Tools.Covered != report.Coverage.Tools.Total || report.Coverage.Rules.Covered != report.Coverage.Rules.Total {
			t.Errorf("%s: %d mutants, coverage %+v", name, len(report.Mutants), report.Coverage)
		}
		for _, folder := range []string{home.State, temp} {
			if left, _ := os.ReadDir(folder); len(left) > 0 {
				t.Errorf("%s: the run left %v in %s", name, left, folder)
			}
		}
	}
}

// conditionsIn returns each place in a policy's tree that holds one `when` rule.
func conditionsIn(n *yaml.Node) (places []**yaml.Node) {
	for i, child := range n.Content {
		switch isWhen := n.Kind == yaml.MappingNode && i%2 == 1 && n.Content[i-1].Value == "when"; {
		case !isWhen:
			places = append(places, conditionsIn(child)...)
		case child.Kind == yaml.MappingNode:
			for j := 1; j < len(child.Content); j += 2 {
				places = append(places, &child.Content[j])
			}
			fallthrough
		case child.Value != "true":
			places = append(places, &n.Content[i])
		}
	}
	return places
}

// inlineAliases lets one use of a shared rule be changed alone.
func inlineAliases(n *yaml.Node) {
	for i, child := range n.Content {
		if child.Kind == yaml.AliasNode {
			n.Content[i] = new(*child.Alias)
		}
		n.Content[i].Anchor = ""
		inlineAliases(n.Content[i])
	}
}

func TestExamplesFailWhenAnyRuleIsTrue(t *testing.T) {
	t.Parallel()
	for name, least := range map[string]int{"shop": 9, "payroll": 17} {
		home := testenv.Home(t)
		if err := os.CopyFS(home.Dir, os.DirFS(exampleFolder(t, name))); err != nil {
			t.Fatal(err)
		}
		text, err := os.ReadFile(filepath.Join(home.Dir, "policy.yaml"))
		if err != nil {
			t.Fatal(err)
		}
		var tree yaml.Node
		if err := yaml.Unmarshal(text, &tree); err != nil {
			t.Fatal(err)
		}
		inlineAliases(&tree)
		places := conditionsIn(&tree)
		if len(places) < least {
			t.Fatalf("%s: found only %d rules", name, len(places))
		}
		for _, place := range places {
			rule := *place
			*place = &yaml.Node{Kind: yaml.ScalarNode, Value: "true"}
			if text, err = yaml.Marshal(&tree); err != nil {
				t.Fatal(err)
			}
			*place = rule
			home.WriteFile("policy.yaml", string(text))
			if r := home.Run("test"); r.Code != 1 || !strings.Contains(r.Stdout, "FAIL tests") {
				t.Errorf("%s with the rule on line %d made true: %v", name, rule.Line, r)
			}
		}
	}
}

func TestPayrollAgainstItsRealServices(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "sh")
	const key = "office-key-0123456789"
	office := httptest.NewServer(payroll.New(key))
	defer office.Close()
	bare := testenv.Home(t)
	home, args := bare, []string{exampleFolder(t, "payroll"), "--live", "--tag", "release"}
	for _, service := range []string{"directory", "payroll", "chat"} {
		home = home.With("PROCURA_TEST_SECRET_" + strings.ToUpper(service) + "=" + key)
		args = append(args, "--url", service+"="+office.URL+"/"+service)
	}
	if report := policyReport(t, home, 0, args...); report.Passed != 2 {
		t.Errorf("%+v", report)
	}
	if report := policyReport(t, bare, 1, args...); !strings.Contains(report.Tests[0].Failure, "PROCURA_TEST_SECRET_PAYROLL") {
		t.Errorf("with no secret: %+v", report)
	}

	// Only the real file shows that the policy no longer has it masked.
	text, err := os.ReadFile(filepath.Join(args[0], "policy.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	unmasked := home.WriteFile("unmasked.yaml", strings.Replace(string(text), `body.masked: "true"`, `body.masked: "false"`, 1))
	report := policyReport(t, home, 1, append(args, "--policy", unmasked)...)
	if !slices.ContainsFunc(report.Tests, func(r policytest.Result) bool { return strings.Contains(r.Failure, "GB00 TEST 0000 0002") }) {
		t.Errorf("%+v", report)
	}
}

// TestTestingPage writes the page's files, runs its commands, and compares
// what they print with what the page says.
func TestTestingPage(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", "testing.md"))
	if err != nil {
		t.Fatal(err)
	}
	home, files, ran := testenv.Home(t), map[string]string{}, 0
	for _, block := range strings.Split(strings.ReplaceAll(string(page), "\r\n", "\n"), "```") {
		switch language, body, _ := strings.Cut(block, "\n"); language {
		case "yaml":
			first, rest, _ := strings.Cut(body, "\n")
			name, adds := strings.CutPrefix(first, "# add to ")
			if !adds {
				name, rest = strings.TrimPrefix(first, "# "), body
			}
			files[name] += rest
			home.WriteFile(name, files[name])
		case "console":
			for _, exchange := range strings.Split("\n"+body, "\n$ ")[1:] {
				command, want, _ := strings.Cut(exchange, "\n")
				r := testenv.Run(t, home.Command("sh", "-c", command))
				if ran++; strings.TrimSpace(r.Stdout) != strings.TrimSpace(want) || (r.Code != 0) != strings.Contains(want, "FAIL") {
					t.Errorf("$ %s\n%v\nthe page says:\n%s", command, r, want)
				}
			}
		}
	}
	if ran < 8 {
		t.Errorf("found only %d commands", ran)
	}
}
