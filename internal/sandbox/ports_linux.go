package sandbox

import (
	"fmt"
	"io"
	"net"
	"strconv"
)

// forward offers each port on the host's loopback, and joins its connections to the same port inside.
func (p *Process) forward(ports []int, dial func(port int) (net.Conn, error)) error {
	for _, port := range ports {
		listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port))
		if err != nil {
			return fmt.Errorf("offering port %d (stop what uses it, or choose another): %w", port, err)
		}
		p.atEnd(func() { listener.Close() })
		go func() {
			for {
				outer, err := listener.Accept()
				if err != nil {
					return
				}
				go func() {
					defer outer.Close()
					if inner, err := dial(port); err == nil {
						defer inner.Close()
						join(outer.(*net.TCPConn), inner.(*net.TCPConn))
					}
				}()
			}
		}()
	}
	return nil
}

// join copies both ways until both have ended. An error in either ends it like a close.
func join(a, b *net.TCPConn) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = io.Copy(a, b)
		_ = a.CloseWrite()
	}()
	_, _ = io.Copy(b, a)
	_ = b.CloseWrite()
	<-done
}
