package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"

	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// readText reads up to limit bytes of text as editors and shells save it: with
// or without a byte order mark, in UTF-8 or UTF-16.
func readText(r io.Reader, what string, limit int64) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), limit+1))
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", what, err)
	}
	if int64(len(text)) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d bytes", what, limit)
	}
	return text, nil
}

// readFile is readText for a path, where "-" is the standard input.
func (a *app) readFile(path string, limit int64) ([]byte, error) {
	if path == "-" {
		return readText(a.stdin, "the standard input", limit)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return readText(f, path, limit)
}

// ask puts a question on the terminal and returns the line that answers it.
func (a *app) ask(question string) (string, error) {
	fmt.Fprint(a.stderr, question)
	line, err := bufio.NewReader(a.stdin).ReadString('\n') // a terminal gives one line a read
	if errors.Is(err, io.EOF) {
		fmt.Fprintln(a.stderr)
		return "", errors.New("no answer was given")
	}
	return strings.TrimSpace(line), err
}

// isYes is true of y and yes only.
func isYes(answer string) bool {
	return strings.EqualFold(answer, "y") || strings.EqualFold(answer, "yes")
}

// askSecret is ask without echo.
func (a *app) askSecret(question string) (string, error) {
	fd := int(a.stdin.Fd())
	state, err := term.GetState(fd)
	if err != nil {
		return "", err
	}
	interrupt := make(chan os.Signal, 1)
	signal.Notify(interrupt, os.Interrupt)
	defer close(interrupt)
	defer signal.Stop(interrupt)
	go func() { // Ctrl-C must not leave the terminal without its echo
		if _, interrupted := <-interrupt; interrupted {
			_ = term.Restore(fd, state)
			os.Exit(130)
		}
	}()

	fmt.Fprint(a.stderr, question)
	secret, err := term.ReadPassword(fd)
	fmt.Fprintln(a.stderr)
	return string(secret), err
}
