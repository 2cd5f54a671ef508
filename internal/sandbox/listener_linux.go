package sandbox

import (
	"net"
	"sync"
)

// listener takes n listeners from the inside, and returns one that accepts for all. It has the address of the last.
func (p *Process) listener(c *control, n int) (net.Listener, error) {
	m := &merged{conns: make(chan net.Conn), closed: make(chan struct{})}
	p.atEnd(func() { m.Close() })
	for range n {
		socket, err := c.conn.Answer()
		if err != nil {
			return nil, err
		}
		l, err := net.FileListener(socket)
		if socket.Close(); err != nil {
			return nil, err
		}
		m.all = append(m.all, l)
	}
	if n == 1 {
		return m.all[0], nil
	}
	for _, l := range m.all {
		go m.collect(l)
	}
	return m, nil
}

type merged struct {
	all    []net.Listener
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (m *merged) collect(l net.Listener) {
	defer l.Close()
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		select {
		case m.conns <- conn:
		case <-m.closed:
			conn.Close()
		}
	}
}

func (m *merged) Accept() (net.Conn, error) {
	select {
	case conn := <-m.conns:
		return conn, nil
	case <-m.closed:
		return nil, net.ErrClosed
	}
}

func (m *merged) Addr() net.Addr { return m.all[len(m.all)-1].Addr() }

func (m *merged) Close() error {
	m.once.Do(func() {
		close(m.closed)
		for _, l := range m.all {
			l.Close()
		}
	})
	return nil
}
