package shell_test

import (
	"context"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/procura/procura/internal/sandbox"
	"github.com/procura/procura/internal/shell"
	"github.com/procura/procura/internal/testenv"
)

func TestMain(m *testing.M) {
	sandbox.Init()
	os.Exit(m.Run())
}

// grammar builds commands that read or write, and name only files in the
// working folder. «name» stands for one of that name's choices.
var grammar = map[string][]string{
	"line": {
		"«cmd»", "«cmd»", "«cmd»", "«cmd»; «cmd»", "«cmd»\n«cmd»", "«cmd» && «cmd»", "«cmd» || «cmd»", "«cmd» | «cmd»", "(«line»)",
		"cd sub && «cmd»", "echo \"$( «line» )\"", "cat <(«cmd»)", "if «cmd»; then «cmd»; else «cmd»; fi", "cat <<END\n$( «cmd» )\nEND\n:",
		"for f in «file» «file»; do «cmd»; done", "f=«arg»; «cmd»", "f=«arg»; «cmd» && f=«arg»; «cmd»", "«cmd» «redirect»",
		"echo «arg» «arg» | xargs «program»", "echo '«cmd» ; touch out' | xargs -0 sh -c", "ls | while read -r f; do «cmd»; done", "find . -name '*.txt' -exec «program» {} \\;",
		"find «file» sub -exec sh -c 'cat {}' \\;", "ls sub | xargs «program»", "for f in sub/*; do sed \"s|x|$f|\" a.txt; done",
	},
	"cmd":      {"«program» «file»", "«program» «file»", "«program» «arg» «file»", "«wrapper» «program» «file»", "find . «primary» «primary»"},
	"wrapper":  {"env", "env LC_ALL=C", "command", "timeout 20", "nice"},
	"redirect": {"2>/dev/null", "2>&1", ">/dev/null", "< a.txt", "> out", ">> a.txt", ">& out", "<> out", "2> out", ">&2", "< a.txt > /dev/stdin", "3< a.txt > /dev/fd/3"},
	"file":     {"a.txt", "a.txt", "b.txt", "./a.txt", "*.txt", "{a,b}.txt", "$f", `"$f"`, "$(ls *.txt)", "$(echo «arg»)"},
	"arg":      {"«file»", "«file»", "out", "-n", "-u", "-c", "-i", "-o", "-oout", "--output=out", "--out=out", "--", "'-o out'", "''"},
	"primary":  {"-type f", "-name a.txt", "-print", "-o", "-ls", "-delete", "-fprint out", "-exec «program» {} +", "-exec «program» {} \\;"},
	"program": {
		"cat", "head -1", "wc", "ls", "grep x", "sort", "sort", "uniq", "uniq", "shuf", "tee", "touch", "gzip", "gzip -c", "cut -c1", "test -f", "dd if=a.txt",
		"sed '«sed»'", "sed -n -e '«sed»' -e '«sed»'", "sed '«sed»;«sed»'", "sed '«sed»\n«sed»'", "awk '«awk»'", "awk '«awk» «awk»'",
	},
	"sed": {
		"p", "1d", "/x/{p}", "s/x/y/g", "s/[/]/w out/", "s|x|/w out|", "y/x/y/", "a w out", "a\\", ":w", "# w out", "$!N", "\\,x,p", "s/x/\\/w out/",
		"w out", "s/x/y/w out", "s/x/y/ w out", "1W out", "s/[/]/y/w out", "e touch out", "s/.*/touch out/e", ":a w out", "/[[:alpha:]/]/w out",
	},
	"awk": {"{«statement»}", "/x|y/ {«statement»; «statement»}", "NR > 1 {«statement»}", "END {if (NR > 0) «statement»}", "/[/\"]/ {«statement»}"},
	"statement": {
		"print", "print ($1 > 2)", `print "> out"`, "n = NR / 2", `sub(/"/, "|")`, "n++", "getline", "# \"\nprint",
		`print > "out"`, `printf("%s", $1) >> "out"`, `print | "tee out"`, `print | "sort"`, `print | "sort" " -o out"`, `system("touch out")`, `"touch out" | getline`, "print $1,\n$2 > \"out\"",
	},
}

func generate(r *rand.Rand, name string) string {
	text := grammar[name][r.IntN(len(grammar[name]))]
	for {
		before, rest, found := strings.Cut(text, "«")
		if !found {
			return text
		}
		inner, after, _ := strings.Cut(rest, "»")
		text = before + generate(r, inner) + after
	}
}

// snapshot describes every file below dir.
func snapshot(t *testing.T, dir string) string {
	var b strings.Builder
	err := filepath.WalkDir(dir, func(p string, e fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := e.Info()
		if err == nil {
			fmt.Fprintln(&b, p, info.Mode(), info.Size(), info.ModTime())
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return b.String()
}

func TestFreeCommandsChangeNothing(t *testing.T) {
	bash := testenv.Need(t, "bash")
	if err := sandbox.Available(); err != nil {
		testenv.Skip(t, err.Error())
	}
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, "sub"), 0o700); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"a.txt", "b.txt", "sub/a.txt", "sub/-oout.txt", "sub/a;touch out", "sub/a|w out"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("x 3\na/b\nx 3\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	changes := func(command string) bool {
		before := snapshot(t, dir)
		spec := sandbox.Spec{Args: []string{bash, "-c", command + "\nwait"}, Env: []string{"PATH=" + os.Getenv("PATH")}, Dir: dir, Write: []string{dir}}
		ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
		defer cancel()
		process, err := sandbox.Start(ctx, spec)
		if err == nil {
			_, err = process.Wait()
		}
		if err != nil {
			t.Fatal(err)
		}
		return snapshot(t, dir) != before
	}

	r, env := rand.New(rand.NewPCG(1, 2)), shell.Env{Project: dir, Home: "/home/dev", FS: shell.Disk{}}
	const want = 300
	ran := 0
	for tries := 0; ran < want && tries < 20*want; tries++ {
		command := generate(r, "line")
		if shell.Classify(command, env).Class != shell.Free {
			continue
		}
		if ran++; changes(command) {
			t.Fatalf("called free, but changed the folder:\n%s", command)
		}
	}
	if ran < want {
		t.Errorf("only %d commands were free", ran)
	}
	if !changes("touch out") {
		t.Error("a write went unnoticed, so this test proves nothing")
	}
}
