package launch

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/sandbox"
	"github.com/procura/procura/internal/upstream"
)

// mirrors returns the services and hosts on the gate's loopback, by the address
// inside at which each appears. Programs never ask a proxy for loopback, and must
// not, or they would miss the servers that they start themselves.
func (n *Network) mirrors() map[netip.AddrPort]string {
	if !sandbox.OwnLoopback {
		return nil
	}
	mirrors := map[netip.AddrPort]string{}
	add := func(address string) {
		literal := address
		if port, named := strings.CutPrefix(address, "localhost:"); named {
			literal = "127.0.0.1:" + port
		}
		if at, err := netip.ParseAddrPort(literal); err == nil && at.Addr().IsLoopback() {
			mirrors[at] = address
		}
	}
	for _, host := range n.Hosts {
		add(host)
	}
	for _, service := range n.Services {
		if u, err := url.Parse(service.URL); err == nil {
			add(policy.Address(u.Host, u.Scheme == "https"))
		}
	}
	return mirrors
}

// direct returns the value of NO_PROXY.
func (n *Network) direct(gate net.Addr) string {
	if sandbox.OwnLoopback {
		return "localhost,127.0.0.1,::1,0.0.0.0"
	}
	hosts := gate.String()
	for _, port := range n.Ports {
		hosts += ",localhost:" + strconv.Itoa(port) + ",127.0.0.1:" + strconv.Itoa(port)
	}
	return hosts
}

// mirroring turns each connection to a mirror into a CONNECT for what it mirrors.
type mirroring struct {
	net.Listener
	mirrors  map[netip.AddrPort]string
	password string
}

func (l mirroring) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	at, _ := netip.ParseAddrPort(conn.LocalAddr().String())
	address, mirrored := l.mirrors[at]
	if !mirrored {
		return conn, nil
	}
	head := fmt.Sprintf("CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\nProxy-Authorization: %s\r\n\r\n", address, basic(l.password))
	return &connecting{Conn: conn, in: io.MultiReader(strings.NewReader(head), conn)}, nil
}

func basic(password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte("procura:"+password))
}

// A connecting connection speaks CONNECT for a program that knows of no proxy.
type connecting struct {
	net.Conn
	in       io.Reader
	answer   []byte
	answered bool
}

func (c *connecting) Read(b []byte) (int, error) { return c.in.Read(b) }
func (c *connecting) CloseWrite() error          { return upstream.CloseWrite(c.Conn) }

// Write keeps the proxy's consent from the program. A refusal is passed on, and
// ends the connection.
func (c *connecting) Write(b []byte) (int, error) {
	if c.answered {
		return c.Conn.Write(b)
	}
	c.answer = append(c.answer, b...)
	head, rest, whole := bytes.Cut(c.answer, []byte("\r\n\r\n"))
	if !whole {
		return len(b), nil
	}
	if c.answered = true; !bytes.HasPrefix(head, []byte("HTTP/1.1 200 ")) {
		rest = c.answer
		defer c.Close()
	}
	_, err := c.Conn.Write(rest)
	return len(b), err
}
