package inside

import (
	"errors"
	"io"
	"math"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	configFolder = stock + "/git" // the command can write here, and make anything of what is here
	configFile   = configFolder + "/config"
	configLink   = stock + "/git-config"
	maxConfig    = 1 << 20
)

// A configCopy lets git write its config, which must not decide what runs later. A link to a private copy is mounted
// over the file, and git follows it. Only new upstreams of branches are carried back.
type configCopy struct {
	real      *os.File // opened before it was covered
	mask      *strings.Replacer
	seen      string // the real text at the last sync
	shown     string // the copy's
	discarded bool   // the command changed something that is not carried back
}

// open returns what to mount over the config at name, which is new or has been replaced from outside.
func (c *configCopy) open(name string) (source string, err error) {
	file, err := os.OpenFile(name, os.O_RDWR|unix.O_NOFOLLOW, 0)
	if err != nil {
		return "", nil //nolint:nilerr // it is then read-only, like any file that runs later
	}
	if c.real == nil {
		err = errors.Join(os.Mkdir(configFolder, 0o700), os.Symlink(configFile, configLink))
	} else {
		c.real.Close()
	}
	c.real = file
	return configLink, err
}

// changed returns the copy's text, if the command has changed it.
func (c *configCopy) changed() (text string, changed bool) {
	file, err := os.OpenFile(configFile, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return c.shown, false
	}
	defer file.Close()
	data, err := io.ReadAll(io.NewSectionReader(file, 0, maxConfig)) // this fails for a pipe
	if err != nil || len(data) == maxConfig {
		return c.shown, false
	}
	return string(data), string(data) != c.shown
}

// sync carries the command's upstreams out, and changes made outside in. What fails is tried again by the next.
func (c *configCopy) sync() error {
	if c.real == nil {
		return nil
	}
	text, changed := c.changed()
	if changed {
		if err := c.carryOut(text); err != nil {
			return err
		}
	}
	real, err := c.read()
	if err != nil || real == c.seen {
		return err
	}
	text = c.mask.Replace(real)
	lock, err := takeLock(configFile)
	if err != nil {
		return err
	}
	_, err = lock.WriteString(text)
	if err = errors.Join(err, lock.Close()); err == nil {
		err = os.Rename(lock.Name(), configFile)
	}
	if err == nil {
		c.seen, c.shown = real, text
	}
	return err
}

// carryOut appends in place: to replace the file, as git does, would uncover it in every sandbox.
func (c *configCopy) carryOut(text string) error {
	lock, err := takeLock(c.real.Name())
	if err != nil {
		return err
	}
	defer os.Remove(lock.Name())
	defer lock.Close()
	old, err := c.read()
	if err != nil {
		return err
	}
	added, more := carry(old, c.shown, text)
	if _, err := c.real.WriteAt([]byte(added), int64(len(old))); err != nil {
		return errors.Join(err, c.real.Truncate(int64(len(old))))
	}
	if c.seen == old {
		c.seen += added
	}
	c.shown, c.discarded = text, c.discarded || more
	return nil
}

func (c *configCopy) read() (string, error) {
	data, err := io.ReadAll(io.NewSectionReader(c.real, 0, math.MaxInt64))
	return string(data), err
}

// takeLock locks a file as git does.
func takeLock(name string) (*os.File, error) {
	return os.OpenFile(name+".lock", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}
