package hook

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A draft holds edits to files until all of them are known to be good.
type draft struct{ files []*draftFile }

// A draftFile with no text does not exist.
type draftFile struct {
	path      string
	old, text []byte
}

// edit changes a file's text, which earlier edits may have changed already.
func (d *draft) edit(path string, change func(text []byte) ([]byte, error)) (err error) {
	i := slices.IndexFunc(d.files, func(f *draftFile) bool { return f.path == path })
	if i < 0 {
		old, err := readSettings(path)
		if err != nil {
			return err
		}
		i, d.files = len(d.files), append(d.files, &draftFile{path, old, old})
	}
	if d.files[i].text, err = change(bytes.Clone(d.files[i].text)); err != nil {
		return fmt.Errorf("%s was left as it is: %w", path, err)
	}
	return nil
}

func (d *draft) changed() []*draftFile {
	return slices.DeleteFunc(slices.Clone(d.files), func(f *draftFile) bool { return bytes.Equal(f.old, f.text) })
}

func (d *draft) save() (paths []string, err error) {
	for _, f := range d.changed() {
		if err := f.save(); err != nil {
			return paths, fmt.Errorf("writing %s: %w", f.path, err)
		}
		paths = append(paths, f.path)
	}
	return paths, nil
}

// save replaces the file in one step. A link stays a link, as people who keep
// their settings in a repository need.
func (f *draftFile) save() error {
	path, mode := f.path, fs.FileMode(0o600)
	link, _ := os.Readlink(path)
	if len(f.text) == 0 && link == "" {
		return os.Remove(path)
	}
	if info, err := os.Stat(path); err == nil {
		mode = info.Mode().Perm()
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return err
		}
	} else if link != "" {
		return fmt.Errorf("it is a link to %s, which does not exist", link)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	temp, err := os.CreateTemp(filepath.Dir(path), ".procura-")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = temp.Write(f.text)
	if err := errors.Join(err, temp.Chmod(mode), temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}

// readSettings returns a file as UTF-8, or nothing if it does not exist.
func readSettings(path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err == nil {
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	}
	return text, err
}

// newline returns the line ending that a text uses.
func newline(text []byte) string {
	if bytes.Contains(text, []byte("\r\n")) {
		return "\r\n"
	}
	return "\n"
}
