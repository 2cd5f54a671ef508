package proxy

import (
	"context"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"github.com/godbus/dbus/v5"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/redact"
)

const (
	notifyTitle   = "Procura: an agent is waiting"
	notifyTimeout = 10 * time.Second
)

// held tells the person of a request that has started to wait. Several may wait
// for one approval, as when a program opens many connections to a new host.
func (p *Proxy) held(problem *action.Problem) {
	if p.announced.Swap(problem.ApprovalID) == problem.ApprovalID {
		return
	}
	if p.Held != nil {
		p.Held(problem)
	}
	go notify(redact.Visible(problem.Detail))
}

// notify shows a desktop notification if there is a desktop. The approval does
// not depend on it, so a failure is ignored.
func notify(text string) {
	ctx, cancel := context.WithTimeout(context.Background(), notifyTimeout)
	defer cancel()
	if runtime.GOOS == "darwin" { // as an argument, the text is never part of the script
		_ = exec.CommandContext(ctx, "/usr/bin/osascript", "-e", "on run argv", "-e",
			"display notification (item 2 of argv) with title (item 1 of argv)", "-e", "end run", notifyTitle, text).Run()
		return
	}
	address := os.Getenv("DBUS_SESSION_BUS_ADDRESS")
	if address == "" {
		return
	}
	bus, err := dbus.Connect(address, dbus.WithContext(ctx))
	if err != nil {
		return
	}
	defer bus.Close()
	const service = "org.freedesktop.Notifications"
	markup := strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(text)
	bus.Object(service, "/org/freedesktop/Notifications").CallWithContext(ctx, service+".Notify", 0,
		"Procura", uint32(0), "", notifyTitle, markup, []string{}, map[string]dbus.Variant{}, int32(-1))
}
