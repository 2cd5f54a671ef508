package inside

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A Plan is what the parent asks for. The lists mean what they do in sandbox.Spec.
type Plan struct {
	Args, Env                            []string
	Write, Scratch, ReadOnly, Hide, Lock []string
	Files                                []string // each path, then its text
	Mask                                 []string // each path, a text and its replacement
	Loopback                             []string // an address in hex, a space and a port
	Repositories                         []string // the project, then its folders that may hold one; see [disarmer]
	Unsearched                           []string // names of folders in which none was looked for
	Dir, GitConfig                       string
	Listen                               bool
	Nested                               bool // already in a sandbox: no namespaces, only Landlock and seccomp
	Landlock                             int  // the ABI version to use
}

func (p *Plan) lists() []*[]string {
	return []*[]string{&p.Args, &p.Env, &p.Write, &p.Scratch, &p.ReadOnly, &p.Hide, &p.Lock, &p.Files, &p.Mask, &p.Loopback, &p.Repositories, &p.Unsearched}
}

// Words is the plan as a message: five fixed words, then each list after its length.
func (p *Plan) Words() []string {
	words := []string{p.Dir, strconv.FormatBool(p.Listen), strconv.FormatBool(p.Nested), strconv.Itoa(p.Landlock), p.GitConfig}
	for _, list := range p.lists() {
		words = append(append(words, strconv.Itoa(len(*list))), *list...)
	}
	return words
}

func parsePlan(words []string) *Plan {
	p := &Plan{Dir: words[0], Listen: words[1] == "true", Nested: words[2] == "true", Landlock: number(words[3]), GitConfig: words[4]}
	words = words[5:]
	for _, list := range p.lists() {
		end := 1 + number(words[0])
		*list, words = words[1:end:end], words[end:]
	}
	return p
}

func number(word string) int {
	n, _ := strconv.Atoi(word)
	return n
}

// A Conn is one end of the control socket. A message is a length and then words joined by NUL bytes.
type Conn struct{ *os.File }

// Send writes one message.
func (c Conn) Send(verb string, words ...string) error {
	return c.send(nil, append([]string{verb}, words...))
}

func (c Conn) send(rights []byte, words []string) error {
	body := strings.Join(words, "\x00")
	if strings.Count(body, "\x00") != len(words)-1 {
		return errors.New("an argument, variable or path contains a NUL byte")
	}
	message := append(binary.NativeEndian.AppendUint32(nil, uint32(len(body))), body...)
	n, err := unix.SendmsgN(int(c.Fd()), message, rights, nil, unix.MSG_NOSIGNAL)
	if err == nil && n < len(message) {
		_, err = c.Write(message[n:])
	}
	return err
}

func (c Conn) receive() (words []string, socket *os.File, err error) {
	head, rights := make([]byte, 4), make([]byte, unix.CmsgSpace(4))
	n, rightsLen, _, _, err := unix.Recvmsg(int(c.Fd()), head, rights, unix.MSG_CMSG_CLOEXEC|unix.MSG_WAITALL)
	if errors.Is(err, unix.EINTR) {
		return c.receive()
	}
	if err != nil || n < len(head) {
		return nil, nil, io.ErrUnexpectedEOF
	}
	if messages, _ := unix.ParseSocketControlMessage(rights[:rightsLen]); len(messages) == 1 {
		if fds, _ := unix.ParseUnixRights(&messages[0]); len(fds) == 1 {
			socket = os.NewFile(uintptr(fds[0]), "sandbox socket")
		}
	}
	body := make([]byte, binary.NativeEndian.Uint32(head))
	_, err = io.ReadFull(c, body)
	return strings.Split(string(body), "\x00"), socket, err
}

// Answer reads the inside's next reply: a socket, nothing, or its error.
func (c Conn) Answer() (*os.File, error) {
	words, socket, err := c.receive()
	if err == nil && words[0] == "error" {
		err = failure{unix.Errno(number(words[1])), words[2]}
	}
	return socket, err
}

// reply sends err if there is one, else "ok" with the socket, which it closes. A negative socket means none.
func (c Conn) reply(socket int, err error) {
	var rights []byte
	if socket >= 0 {
		defer unix.Close(socket)
		rights = unix.UnixRights(socket)
	}
	// A reply that cannot be sent means that the parent has gone, which the next read notices.
	if err == nil {
		_ = c.send(rights, []string{"ok"})
		return
	}
	var errno unix.Errno
	errors.As(err, &errno)
	_ = c.Send("error", strconv.Itoa(int(errno)), err.Error())
}

// failure is an error from the inside that still answers errors.Is.
type failure struct {
	errno unix.Errno
	text  string
}

func (f failure) Error() string { return f.text }
func (f failure) Unwrap() error { return f.errno }
