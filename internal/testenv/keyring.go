package testenv

import (
	"testing"

	"github.com/godbus/dbus/v5"
)

const (
	keyringPassword = "hunter2"
	secretService   = "org.freedesktop.secrets"
	loginCollection = dbus.ObjectPath("/org/freedesktop/secrets/collection/login")
)

// A Keychain is a real gnome-keyring, on a session bus of its own.
type Keychain struct {
	Env string // the variable, as NAME=value, that leads a program to it

	t       testing.TB
	account *Account
	session *Process
	bus     *dbus.Conn
}

// Keyring starts an unlocked keychain that keeps its files in an account's home.
func Keyring(t testing.TB, account *Account) *Keychain {
	t.Helper()
	account = account.With("XDG_RUNTIME_DIR=" + TempDir(t))
	session := Start(t, account.Command("dbus-run-session", "--", "sh", "-c",
		`echo "bus $DBUS_SESSION_BUS_ADDRESS ."; printf "$1" | "$0" --foreground --unlock --components=secrets; exec sleep 600`,
		Need(t, "gnome-keyring-daemon"), keyringPassword))
	address := session.WaitFor(`bus (\S+) \.`)
	bus, err := dbus.Connect(address)
	check(t, err)
	t.Cleanup(func() { bus.Close() })
	env := "DBUS_SESSION_BUS_ADDRESS=" + address
	k := &Keychain{Env: env, t: t, account: account.With(env), session: session, bus: bus}
	session.WaitUntil("the keyring to open", k.unlocked)
	return k
}

// Lock locks the keychain.
func (k *Keychain) Lock() {
	k.t.Helper()
	check(k.t, k.bus.Object(secretService, "/org/freedesktop/secrets").Call("org.freedesktop.Secret.Service.Lock", 0, []dbus.ObjectPath{loginCollection}).Err)
}

// Unlock unlocks the keychain in the way that procura advises.
func (k *Keychain) Unlock() {
	k.t.Helper()
	Start(k.t, k.account.WithStdin(keyringPassword).Command("gnome-keyring-daemon", "--replace", "--unlock", "--foreground"))
	k.session.WaitUntil("the keyring to open again", k.unlocked)
}

func (k *Keychain) unlocked() bool {
	locked := true
	_ = k.bus.Object(secretService, loginCollection).Call("org.freedesktop.DBus.Properties.Get", dbus.FlagNoAutoStart,
		"org.freedesktop.Secret.Collection", "Locked").Store(&locked)
	return !locked
}
