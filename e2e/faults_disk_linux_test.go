package e2e

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/procura/procura/internal/testenv"
)

// smallDisk returns a rig whose state is on a disk of its own.
func smallDisk(t *testing.T) *faultRig {
	home := testenv.Home(t)
	if err := errors.Join(os.Mkdir(home.State, 0o700), syscall.Mount("tmpfs", home.State, "tmpfs", 0, "size=8m,mode=700")); err != nil {
		testenv.Skip(t, "cannot mount a tmpfs: "+err.Error())
	}
	t.Cleanup(func() { _ = syscall.Unmount(home.State, syscall.MNT_DETACH) })
	return newFaultRig(t, home)
}

// fillDisk leaves no room, and returns how to give it back.
func fillDisk(t *testing.T, dir string) (free func()) {
	filler := filepath.Join(dir, "filler")
	if err := os.WriteFile(filler, make([]byte, 9<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk: %v", err)
	}
	return func() { _ = os.Remove(filler) }
}

func TestFaultFullDisk(t *testing.T) {
	t.Parallel()
	if !testenv.OwnMounts(t) {
		return
	}
	f := smallDisk(t)
	free := fillDisk(t, f.State)
	exitsWith(t, f.write(), 1, "disk is full")
	f.api.wantRequests(t)
	free()
	exitsWith(t, f.write(), 0)

	gate, server := f.Serve()
	var done, refused atomic.Int64
	stop := f.load(gate, func(status int, said string) {
		switch {
		case status == http.StatusOK:
			done.Add(1)
		case status == http.StatusServiceUnavailable && strings.Contains(said, "procura doctor"):
			refused.Add(1)
		default:
			t.Errorf("a caller was told %d %s", status, said)
		}
	})
	defer stop()
	server.WaitUntil("taking calls", func() bool { return done.Load() > 0 })
	free = fillDisk(t, f.State)
	server.WaitUntil("refusing calls", func() bool { return refused.Load() > 20 || t.Failed() })
	server.WaitFor("the log cannot be written")
	exitsWith(t, f.Run("doctor"), 1, "disk is full")
	free()
	before := done.Load()
	server.WaitUntil("taking calls again", func() bool { return done.Load() > before+20 })
	stop()
	exitsWith(t, f.told(server.Kill()), -1, "disk is full", "the log can be written again")
	f.held()
}

func TestFaultReadOnlyDisk(t *testing.T) {
	t.Parallel()
	if !testenv.OwnMounts(t) {
		return
	}
	f := smallDisk(t)
	remount := func(flags uintptr) {
		if err := syscall.Mount("", f.State, "", syscall.MS_REMOUNT|flags, ""); err != nil {
			t.Fatal(err)
		}
	}
	remount(syscall.MS_RDONLY)
	exitsWith(t, f.write(), 1, "folder is read-only")
	exitsWith(t, f.told(f.Run("serve", "--listen", "127.0.0.1:0")), 1, "folder is read-only")
	f.api.wantRequests(t)
	remount(0)
	exitsWith(t, f.write(), 0)
	f.held()
}
