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

	"github.com/procura/procura/internal/redact"
)

// asText reads text as editors and shells save it: with or without a byte order
// mark, in UTF-8 or UTF-16.
func asText(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }

func readText(r io.Reader, what string, limit int64) ([]byte, error) {
	return readUpTo(asText(r), what, limit)
}

// readUpTo refuses more than limit, which is a whole number of KiB.
func readUpTo(r io.Reader, what string, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("reading %s: %w", what, err)
	case int64(len(data)) <= limit:
		return data, nil
	case limit < 1<<20:
		return nil, fmt.Errorf("%s is larger than the limit of %d KiB", what, limit>>10)
	}
	return nil, fmt.Errorf("%s is larger than the limit of %d MiB", what, limit>>20)
}

// readFile is readText for a path.
func (a *app) readFile(path string, limit int64) ([]byte, error) {
	return a.readWith(readText, path, limit)
}

// readWith opens a path for read. "-" is the standard input.
func (a *app) readWith(read func(io.Reader, string, int64) ([]byte, error), path string, limit int64) ([]byte, error) {
	if path == "-" {
		return read(a.stdin, "the standard input", limit)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return read(f, path, limit)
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

// confirm asks for a yes. Without a terminal there is none.
func (a *app) confirm(question string) bool {
	if !isTerminal(a.stdin) {
		return false
	}
	answer, err := a.ask(redact.Visible(question) + " [y/N] ")
	return err == nil && isYes(answer)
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

// readSecret takes a secret from a hidden prompt, or else from the standard input.
func (a *app) readSecret(name string) (string, error) {
	if isTerminal(a.stdin) {
		return a.askSecret(name + " (hidden): ")
	}
	text, err := readText(a.stdin, "the secret", maxSecretInput)
	return string(text), err
}
