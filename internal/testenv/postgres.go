package testenv

import (
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"testing"
)

// A Database is an empty database on a real PostgreSQL server.
type Database struct {
	URL string // for PROCURA_DATABASE_URL

	t testing.TB
}

// cluster is the one server of this test process. It flushes as a server in
// production does, so that benchmarks and crash tests mean something.
var cluster struct {
	sync.Mutex
	bin, dir  string
	port      int
	running   bool
	databases int
	lifeline  io.Closer // the janitor acts when this closes, so it must stay reachable
}

// Postgres returns a new database. The server starts on first use, and ends
// with the test process.
func Postgres(t testing.TB) *Database {
	t.Helper()
	if runtime.GOOS == "windows" {
		Skip(t, "starting PostgreSQL needs a POSIX shell")
	}
	initdb, err := filepath.EvalSymlinks(Need(t, "initdb"))
	check(t, err)
	cluster.Lock()
	defer cluster.Unlock()
	if cluster.port == 0 {
		createCluster(t, filepath.Dir(initdb))
	}
	startCluster(t)
	cluster.databases++
	name := "test" + strconv.Itoa(cluster.databases)
	Must(t, clusterCommand("createdb", "-h", "127.0.0.1", "-p", strconv.Itoa(cluster.port), "-U", "procura", name))
	return &Database{t: t, URL: fmt.Sprintf("postgres://procura:%s@127.0.0.1:%d/%s?sslmode=disable", clusterPassword(), cluster.port, name)}
}

// Stop ends the server as a crash would, with no checkpoint. The server is
// shared, so a test that stops it must not be parallel.
func (d *Database) Stop() {
	d.t.Helper()
	cluster.Lock()
	defer cluster.Unlock()
	Must(d.t, clusterCommand("pg_ctl", "stop", "--mode=immediate"))
	cluster.running = false
}

// Start brings a stopped server back at the same URL, and waits for it.
func (d *Database) Start() {
	d.t.Helper()
	cluster.Lock()
	defer cluster.Unlock()
	startCluster(d.t)
}

// Restart is Stop and then Start.
func (d *Database) Restart() {
	d.t.Helper()
	d.Stop()
	d.Start()
}

// Query runs SQL as the server's administrator, and returns a line for each row.
func (d *Database) Query(sql string) string {
	d.t.Helper()
	return Must(d.t, clusterCommand("psql", "--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--command", sql, d.URL))
}

func createCluster(t testing.TB, bin string) {
	t.Helper()
	sh := Need(t, "sh")
	dir, err := os.MkdirTemp(sharedTemp, "procura-postgres-")
	check(t, err)
	cluster.bin, cluster.dir = bin, dir
	check(t, os.WriteFile(filepath.Join(dir, "password"), []byte(clusterPassword()), 0o600))
	Give(t, dir)

	// No hook runs when a test process ends, but its pipes close however it does.
	janitor := clusterCommand("pg_ctl")
	janitor.Path = sh
	janitor.Args = []string{"sh", "-c", `trap '' INT TERM HUP; read _; "$0"/pg_ctl stop --mode=immediate; rm -rf "$1"`, bin, dir}
	cluster.lifeline, err = janitor.StdinPipe()
	check(t, err)
	check(t, janitor.Start())

	Must(t, clusterCommand("initdb", "--username=procura", "--pwfile=password", "--auth=password", "--encoding=UTF8", "--no-sync"))
	cluster.port = FreePort(t)
}

func startCluster(t testing.TB) {
	t.Helper()
	if cluster.running {
		return
	}
	options := fmt.Sprintf("-h 127.0.0.1 -p %d -k '' -N 300", cluster.port)
	if r := Run(t, clusterCommand("pg_ctl", "start", "--log=log", "--options="+options)); r.Code != 0 {
		log, _ := os.ReadFile(filepath.Join(cluster.dir, "log"))
		t.Fatalf("starting PostgreSQL: %s\n%s", r, log)
	}
	cluster.running = true
}

// clusterPassword keeps the machine's other users out of the server.
var clusterPassword = sync.OnceValue(rand.Text)

// clusterCommand never runs as root, which PostgreSQL refuses.
func clusterCommand(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(cluster.bin, program), args...)
	cmd.Dir = cluster.dir
	cmd.Env = []string{
		"PATH=" + Path(), "LC_ALL=C", "PGCTLTIMEOUT=150",
		"PGDATA=" + filepath.Join(cluster.dir, "data"), "PGPASSWORD=" + clusterPassword(),
	}
	dropRoot(cmd)
	return cmd
}
