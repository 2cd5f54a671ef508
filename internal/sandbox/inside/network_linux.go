package inside

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}

// listen opens a loopback listener. A socket stays in the namespace where it was made, whoever holds it.
func listen(address string) (int, error) {
	var host []byte
	var port int
	if _, err := fmt.Sscanf(address, "%x %d", &host, &port); err != nil {
		return -1, err
	}
	family, socket := unix.AF_INET, unix.Sockaddr(&unix.SockaddrInet4{Port: port, Addr: [4]byte(host)})
	if len(host) == 16 {
		family, socket = unix.AF_INET6, &unix.SockaddrInet6{Port: port, Addr: [16]byte(host)}
	}
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	return fd, errors.Join(unix.Bind(fd, socket), unix.Listen(fd, unix.SOMAXCONN))
}

// dial connects to a server inside. One told to listen on "localhost" may have taken either address.
func dial(port int) (int, error) {
	if fd, err := connect(unix.AF_INET, &unix.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}); err == nil {
		return fd, nil
	}
	return connect(unix.AF_INET6, &unix.SockaddrInet6{Port: port, Addr: [16]byte{15: 1}})
}

func connect(family int, address unix.Sockaddr) (int, error) {
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	// A server that never accepts must not hold up the parent's other requests for long.
	err = unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &unix.Timeval{Sec: 1})
	if err = errors.Join(err, unix.Connect(fd, address)); err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}
