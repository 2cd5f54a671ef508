package launch

import (
	"net/http"
	"sync/atomic"
	"time"
)

// startTime is how long a client may take to make the connections of its start.
const startTime = 20 * time.Second

// DropNeedless hangs up on the connection that a client opens as it starts, cannot
// be told not to, and does well without. Nobody is then asked about it. Any later
// one, or one from a program that names itself as curl and git do, goes to the gate.
func (f *Fitting) DropNeedless(n *Network) {
	if f.Needless != "" {
		n.Door = &dropping{Door: n.Door, address: f.Needless, until: time.Now().Add(startTime)}
	}
}

type dropping struct {
	Door
	address string
	until   time.Time
	dropped atomic.Bool
}

func (d *dropping) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodConnect && r.Host == d.address && r.UserAgent() == "" && time.Now().Before(d.until) && !d.dropped.Swap(true) {
		panic(http.ErrAbortHandler)
	}
	d.Door.ServeHTTP(w, r)
}
