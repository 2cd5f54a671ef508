package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/procura/procura/internal/sandbox/inside"
)

// Available returns nil if commands can be confined here, and otherwise says why not and how to fix that. It reads a
// few settings, and tries a real sandbox only where they leave a doubt, as in a container.
func Available() error { return available() }

var available = sync.OnceValue(func() error {
	if err := checkKernel(); err != nil || Inside() {
		return err
	}
	filtered, _ := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0)
	ownsMachine := strings.HasSuffix(setting("/proc/self/uid_map"), " 4294967295")
	if filtered == 0 && ownsMachine && obstacle(setting) == "" {
		return nil
	}
	process, err := Start(context.Background(), Spec{Args: []string{"/bin/sh", "-c", ""}, Dir: "/"})
	if err != nil {
		if !strings.Contains(err.Error(), fixPrefix) {
			err = explain(err)
		}
		return err
	}
	_, err = process.Wait()
	return err
})

// Inside reports whether this process runs in a sandbox. It asks the kernel, since anyone can set a variable.
func Inside() bool { return setting("/proc/1/cmdline") == inside.Name+"\x00" }

func checkKernel() error {
	if inside.Arch() == 0 {
		return fmt.Errorf("there is no sandbox for %s processors, only for amd64 and arm64", runtime.GOARCH)
	}
	if landlock() < inside.MinLandlock {
		return errors.New("the sandbox needs Linux 5.19 or later with Landlock: update the kernel, or add landlock to its lsm= boot parameter")
	}
	return nil
}

const fixPrefix = "; to fix it, "

// explain adds the likely fix to a failure to make or use namespaces.
func explain(err error) error {
	fix := obstacle(setting)
	if fix == "" {
		fix = "allow user namespaces; a container needs --security-opt seccomp=unconfined --security-opt apparmor=unconfined " +
			"--security-opt systempaths=unconfined, and another program's sandbox has to be left first"
	}
	return fmt.Errorf("%w%s%s", err, fixPrefix, fix)
}

// obstacle returns the fix for a setting that forbids user namespaces, if there is one.
func obstacle(setting func(name string) string) string {
	switch {
	case setting("/proc/sys/user/max_user_namespaces") == "0":
		return "allow user namespaces: sudo sysctl user.max_user_namespaces=15000"
	case setting("/proc/sys/kernel/unprivileged_userns_clone") == "0":
		return "allow user namespaces: sudo sysctl kernel.unprivileged_userns_clone=1"
	case setting("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1" &&
		!strings.HasPrefix(setting("/proc/self/attr/current"), "procura "):
		binary, _ := os.Executable()
		return fmt.Sprintf("let AppArmor give Procura user namespaces: save the line below as /etc/apparmor.d/procura, "+
			"then run sudo apparmor_parser -r /etc/apparmor.d/procura\n"+
			"abi <abi/4.0>, profile procura %q flags=(unconfined) { userns, }", binary)
	}
	return ""
}

func setting(name string) string {
	value, _ := os.ReadFile(name) // a setting that this kernel lacks forbids nothing
	return strings.TrimSpace(string(value))
}
