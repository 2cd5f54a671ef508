package testenv

import (
	"flag"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// isolatedVar marks the process that Isolate started.
const isolatedVar = "PROCURA_TEST_ISOLATED"

// Isolated reports whether this process is one that [Isolate] started.
func Isolated() bool { return slices.Contains(startEnv, isolatedVar+"=1") }

// Isolate runs the current test again in a network namespace that has only
// loopback, which the test then shares with all that it starts. It reports true
// in that second run, and in the first takes over its result. Begin with:
//
//	if !testenv.Isolate(t) {
//		return
//	}
func Isolate(t *testing.T) bool {
	t.Helper()
	return rerun(t, loopbackOnly)
}

// OwnMounts is like [Isolate], for a user and a mount namespace in which the
// test may mount a tmpfs that nothing else sees.
func OwnMounts(t *testing.T) bool {
	t.Helper()
	return rerun(t, func(t testing.TB, command ...string) *exec.Cmd {
		return exec.Command(Need(t, "unshare"), append([]string{"--map-current-user", "--keep-caps", "--mount"}, command...)...)
	})
}

func rerun(t *testing.T, unshared func(testing.TB, ...string) *exec.Cmd) bool {
	t.Helper()
	if Isolated() {
		return true
	}
	if r := Run(t, unshared(t, "true")); r.Code != 0 {
		Skip(t, "cannot make a namespace: "+r.Stderr)
	}
	// Building may fetch modules. A test that needs the binary reports a failure.
	_, _ = binary()

	self, err := os.Executable()
	check(t, err)
	args := []string{self, "-test.v", "-test.run=" + onlyThis(t)}
	if deadline, ok := t.Deadline(); ok {
		args = append(args, "-test.timeout="+(time.Until(deadline)*9/10).String())
	}
	cmd := unshared(t, args...)
	cmd.Dir, cmd.Env = startDir, slices.Concat(startEnv, []string{isolatedVar + "=1", "PATH=" + Path()})
	p := Start(t, cmd)
	<-p.done
	switch r := p.Wait(); {
	case r.Code == 0 && strings.Contains(r.Stdout, "--- PASS: "+t.Name()+" "):
		t.Log("\n" + r.Stdout)
	case r.Code == 0 && strings.Contains(r.Stdout, "--- SKIP: "+t.Name()+" "):
		Skip(t, r.Stdout)
	default:
		t.Fatalf("in a namespace: %s", r)
	}
	return false
}

// loopbackOnly prepares a command in a new network namespace. An ordinary user
// needs a user namespace for that, and gives up its powers once loopback is up.
func loopbackOnly(t testing.TB, command ...string) *exec.Cmd {
	t.Helper()
	args := []string{"--net", "sh", "-c", `"$0" link set lo up && exec "$@"`, Need(t, "ip")}
	if !isRoot() {
		args = slices.Concat([]string{"--map-current-user", "--keep-caps"}, args,
			[]string{Need(t, "setpriv"), "--ambient-caps=-all", "--inh-caps=-all"})
	}
	return exec.Command(Need(t, "unshare"), append(args, command...)...)
}

// onlyThis is a -run pattern for t, which keeps the caller's choice of subtests.
func onlyThis(t *testing.T) string {
	var levels []string
	for name := range strings.SplitSeq(t.Name(), "/") {
		levels = append(levels, "^"+regexp.QuoteMeta(name)+"$")
	}
	if chosen := strings.Split(flag.Lookup("test.run").Value.String(), "/"); len(chosen) > len(levels) {
		levels = append(levels, chosen[len(levels):]...)
	}
	return strings.Join(levels, "/")
}
