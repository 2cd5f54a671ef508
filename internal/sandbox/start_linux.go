package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/procura/procura/internal/sandbox/inside"
)

// Init is where a sandbox's first process leaves the program; call it first in main and in TestMain. On Linux package
// initialisation gets there sooner, to save time.
func Init() { inside.Enter() }

// landlock is the kernel's Landlock version. Tests lower it to try what older kernels get.
var landlock = inside.Landlock

// A control is the parent's end of the socket to the sandbox's first process.
type control struct {
	mu   sync.Mutex
	conn inside.Conn
}

func (p *Process) start(ctx context.Context, spec Spec) error {
	if err := checkKernel(); err != nil {
		return err
	}
	plan, err := p.plan(spec)
	if err != nil {
		return err
	}
	tty, foreground := spec.terminal()
	c, err := p.launch(spec, plan.Nested, tty != nil)
	if err != nil {
		return explain(err)
	}
	stop := context.AfterFunc(ctx, c.hangUp)
	p.atEnd(func() { stop() })
	if foreground {
		p.atEnd(func() { reclaim(tty) })
	}
	var signals <-chan os.Signal
	if spec.Foreground {
		signals = p.catchSignals()
	}
	if err := p.handshake(c, plan, spec); err != nil {
		c.hangUp()
		_ = p.cmd.Wait() // err says why it ended
		return errors.Join(ctx.Err(), err)
	}
	if spec.Foreground {
		go c.relay(signals, foreground)
	}
	return nil
}

func (p *Process) plan(spec Spec) (*inside.Plan, error) {
	plan := &inside.Plan{
		Args: spec.Args, Dir: spec.Dir, Write: spec.Write, ReadOnly: spec.ReadOnly, Hide: spec.Hide, Lock: spec.Lock,
		GitConfig: spec.GitConfig, Listen: spec.Listen != nil, Nested: Inside(), Landlock: landlock(),
		Repositories: spec.repositories, Unsearched: unsearched(),
	}
	for _, m := range spec.Mask {
		plan.Mask = append(plan.Mask, m.File, m.Old, m.New)
	}
	for name, text := range spec.Files {
		plan.Files = append(plan.Files, name, text)
	}
	for _, address := range spec.Loopback {
		plan.Loopback = append(plan.Loopback, fmt.Sprintf("%x %d", address.Addr().AsSlice(), address.Port()))
	}
	temp := "/tmp"
	plan.Scratch = append([]string{temp}, spec.Scratch...)
	if plan.Nested {
		if len(spec.Hide)+len(spec.Lock)+len(spec.ReadOnly)+len(spec.Files)+len(spec.Mask) > 0 {
			return nil, errors.New("a sandbox inside a sandbox cannot hide or protect further paths; run this outside")
		}
		var err error
		if temp, err = os.MkdirTemp("", "procura-"); err != nil {
			return nil, err
		}
		p.atEnd(func() { _ = os.RemoveAll(temp) })
		plan.Scratch[0] = temp
	}
	plan.Env = spec.environ(temp)
	return plan, nil
}

// launch starts this binary again as the first process. A command that is given the terminal stays in this process's
// group, where Ctrl-C, Ctrl-Z and resizing reach it; any other gets a session of its own, and so no terminal at all.
func (p *Process) launch(spec Spec, nested, terminal bool) (*control, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	c := &control{conn: inside.Conn{File: os.NewFile(uintptr(pair[0]), "control")}}
	p.atEnd(c.close)
	theirs := os.NewFile(uintptr(pair[1]), "control")
	defer theirs.Close()
	attr := &syscall.SysProcAttr{Setsid: !terminal}
	if !nested {
		attr.Cloneflags = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC
		attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}}
		attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE, unix.CAP_DAC_OVERRIDE}
	}
	p.cmd = &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{inside.Name}, Env: []string{}, Dir: "/", SysProcAttr: attr,
		Stdin: spec.Stdin, Stdout: spec.Stdout, Stderr: spec.Stderr, ExtraFiles: []*os.File{theirs},
	}
	return c, p.cmd.Start()
}

func (p *Process) handshake(c *control, plan *inside.Plan, spec Spec) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !plan.Nested { // a nested sandbox shares the network of the one around it
		if err := p.forward(spec.Ports, c.dial); err != nil {
			return err
		}
	}
	if err := c.conn.Send("plan", plan.Words()...); err != nil {
		return err
	}
	if plan.Listen {
		listener, err := p.listener(c, 1+len(plan.Loopback))
		if err != nil {
			return err
		}
		if err := c.conn.Send("env", environ(plan.Env, spec.Listen(listener))...); err != nil {
			return err
		}
	}
	_, err := c.conn.Answer()
	return err
}

// relay passes signals on. A terminal has already sent Ctrl-C and Ctrl-\ to the command; without one, they go to
// all of its processes, as they would have.
func (c *control) relay(signals <-chan os.Signal, terminal bool) {
	for sig := range signals {
		if sig != syscall.SIGINT && sig != syscall.SIGQUIT {
			_ = c.signal("signal", sig) // fails only when the command has gone
		} else if !terminal {
			_ = c.signal("interrupt", sig)
		}
	}
}

func (c *control) signal(verb string, sig os.Signal) error {
	number, ok := sig.(syscall.Signal)
	if !ok {
		return fmt.Errorf("unknown signal %v", sig)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.conn.Send(verb, strconv.Itoa(int(number)))
}

func (c *control) dial(port int) (net.Conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.conn.Send("dial", strconv.Itoa(port)); err != nil {
		return nil, err
	}
	socket, err := c.conn.Answer()
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	return net.FileConn(socket)
}

// hangUp ends the sandbox in the same way as this process's death would.
func (c *control) hangUp() {
	if raw, err := c.conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_RDWR) })
	}
}

func (c *control) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.conn.Close()
}
