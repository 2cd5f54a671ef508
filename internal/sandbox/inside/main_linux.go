package inside

import (
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Name is the whole command line of a sandbox's first process.
const Name = "procura-sandbox"

func init() { Enter() } //nolint:gochecknoinits // entering this early is the point, and it costs other processes one comparison

// Enter never returns in a sandbox's first process, and does nothing in any other.
func Enter() {
	if len(os.Args) == 1 && os.Args[0] == Name {
		unix.Exit(run(Conn{os.NewFile(3, "control")}))
	}
}

func run(parent Conn) int {
	words, _, err := parent.receive()
	if err != nil {
		return 1
	}
	plan := parsePlan(words[1:])
	guard, disarmer := newGuard(plan), &disarmer{plan: plan}
	defer guard.release()
	defer disarmer.finish()
	pid, err := start(parent, plan, guard, disarmer)
	parent.reply(-1, err)
	if err != nil {
		return 1
	}
	if plan.Nested {
		_ = unix.Setpgid(0, 0) // not being process 1, it has to step out of the way of Ctrl-C
	} else {
		guard.renewEvery(200 * time.Millisecond)
		disarmer.checkEvery(200 * time.Millisecond)
	}
	go obey(parent, pid)
	return reap(pid)
}

func start(parent Conn, plan *Plan, guard *guard, disarmer *disarmer) (pid int, err error) {
	if !plan.Nested && os.Getpid() != 1 {
		return 0, errors.New("not in a new process namespace")
	}
	if err := protectSelf(plan); err != nil {
		return 0, fmt.Errorf("protecting the first process: %w", err)
	}
	if !plan.Nested {
		if err := buildFileSystem(plan, guard); err != nil {
			return 0, err
		}
		disarmer.begin()
		if err := raiseLoopback(); err != nil {
			return 0, fmt.Errorf("raising loopback: %w", err)
		}
	}
	if plan.Listen {
		if err := connectParent(parent, plan); err != nil {
			return 0, err
		}
	}
	// Restrictions belong to a thread. This one takes them, starts the command and ends, for it is never unlocked.
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		if err = restrictThread(plan); err == nil {
			pid, err = spawn(plan)
		}
	}()
	<-done
	return pid, err
}

// connectParent hands the parent its listeners, and takes the variables that lead to them.
func connectParent(parent Conn, plan *Plan) error {
	for _, address := range append(plan.Loopback, "7f000001 0") { // last, so that it cannot take a port of theirs
		parent.reply(listen(address))
	}
	words, _, err := parent.receive()
	if err != nil {
		return err
	}
	if plan.Env = words[1:]; plan.Nested {
		return nil
	}
	return os.WriteFile(stock+"/environ", []byte(strings.Join(plan.Env, "\x00")), 0o400)
}

// protectSelf keeps this process's memory and descriptors from the command, and lets it outlive a Ctrl-C: the kernel
// drops a signal to process 1 when its action is the default one.
func protectSelf(plan *Plan) error {
	const ignored = 1 // as under nohup, which the command should inherit
	for _, sig := range []unix.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM} {
		var old, defaultAction [4]uint64
		if sigaction(sig, nil, &old); old[0] != ignored {
			sigaction(sig, &defaultAction, nil)
		}
	}
	if plan.Nested {
		if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
			return err
		}
	}
	return errors.Join(unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0), unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC))
}

func sigaction(sig unix.Signal, action, old *[4]uint64) {
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(action)), uintptr(unsafe.Pointer(old)), 8, 0, 0)
}

func spawn(plan *Plan) (int, error) {
	if err := os.Chdir(plan.Dir); err != nil {
		return 0, err
	}
	program := lookPath(plan.Args[0], plan.Env)
	if program == "" {
		return 0, fmt.Errorf("looking for %q in PATH: %w", plan.Args[0], unix.ENOENT)
	}
	pid, err := syscall.ForkExec(program, plan.Args, &syscall.ProcAttr{Env: plan.Env, Files: []uintptr{0, 1, 2}})
	if err != nil {
		return 0, fmt.Errorf("running %q: %w", program, err)
	}
	return pid, nil
}

// lookPath searches the command's own PATH, as it looks from inside, and like os/exec passes over relative folders.
func lookPath(name string, env []string) string {
	if strings.Contains(name, "/") {
		return name
	}
	search := "/usr/local/bin:/usr/bin:/bin"
	for _, variable := range env {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			search = value
		}
	}
	for dir := range strings.SplitSeq(search, ":") {
		info, err := os.Stat(dir + "/" + name)
		if strings.HasPrefix(dir, "/") && err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return dir + "/" + name
		}
	}
	return ""
}

// obey serves the parent's requests, and kills the command when the parent hangs up or dies.
func obey(parent Conn, pid int) {
	for {
		words, _, err := parent.receive()
		switch {
		case err != nil:
			_ = unix.Kill(pid, unix.SIGKILL)
			return
		case words[0] == "signal":
			_ = unix.Kill(pid, unix.Signal(number(words[1])))
		case words[0] == "interrupt":
			signalAll(unix.Signal(number(words[1])))
		case words[0] == "dial":
			parent.reply(dial(number(words[1])))
		}
	}
}

// reap collects every orphan until the command ends, then kills and collects the rest. It returns a shell's exit code.
func reap(command int) (code int) {
	for ended := false; ; {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WALL|unix.WUNTRACED, nil)
		if errors.Is(err, unix.ECHILD) {
			return code
		}
		if pid == command && status.Stopped() {
			// An editor or agent that reads Ctrl-Z itself can stop only what is inside. Stop the rest of the job too,
			// so that the user's shell takes the terminal back.
			if os.Getpid() == 1 {
				_ = unix.Kill(0, unix.SIGTSTP)
			}
		} else if pid == command {
			ended, code = true, status.ExitStatus()
			if status.Signaled() {
				code = 128 + int(status.Signal())
			}
		}
		if ended {
			signalAll(unix.SIGKILL)
		}
	}
}

// signalAll signals everything in the namespace or, in a nested sandbox, this process's children, which include
// every orphan.
func signalAll(sig unix.Signal) {
	if os.Getpid() == 1 {
		_ = unix.Kill(-1, sig)
		return
	}
	self := fmt.Sprint(os.Getpid())
	processes, _ := os.ReadDir("/proc")
	for _, process := range processes {
		stat, _ := os.ReadFile("/proc/" + process.Name() + "/stat")
		fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
		if pid := number(process.Name()); pid > 0 && len(fields) > 1 && fields[1] == self {
			_ = unix.Kill(pid, sig)
		}
	}
}
