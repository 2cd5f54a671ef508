package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/procura/procura/internal/audit"
)

const maxCheckpointBytes = 64 << 10

func (a *app) verifyCommand() *cobra.Command {
	var paths []string
	var export, key string
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check that no entry was edited, removed or reordered",
		Long: `Check every entry, and name the first that was changed. Only a checkpoint that was kept
elsewhere can show that the log's end was cut off, or that all of it was rewritten.`,
		Example: "  procura audit verify --against checkpoints/\n  procura audit verify --export log.jsonl --key log.pub",
		Args:    cobra.NoArgs,
		PreRunE: refuseEmpty,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if export != "" && key == "" {
				return usagef("--export needs --key with what `procura audit key` prints")
			}
			public, err := a.publicKey(key)
			if err != nil {
				return err
			}
			checkpoints, err := a.readCheckpoints(paths, public)
			if err != nil {
				return err
			}
			progress, done := a.progress()
			verified, err := a.verify(cmd.Context(), export, public, audit.Against{Checkpoints: checkpoints, Progress: progress})
			done()
			if err == nil {
				a.printVerified(verified, len(checkpoints), export != "")
			}
			return err
		},
	}
	cmd.Flags().StringArrayVar(&paths, "against", nil, "a checkpoint `FILE`, or a folder of them, that the log must extend")
	cmd.Flags().StringVar(&export, "export", "", "verify this exported `FILE` instead; no home is needed")
	cmd.Flags().StringVar(&key, "key", "", "the log's `PUBLIC` key, or a file that holds it (default: the store's)")
	return cmd
}

func (a *app) verify(ctx context.Context, export, public string, against audit.Against) (audit.Verified, error) {
	if export == "" {
		g, err := a.gate()
		if err != nil {
			return audit.Verified{}, err
		}
		return audit.Verify(ctx, g.Store, against)
	}
	f, err := os.Open(export)
	if err != nil {
		return audit.Verified{}, err
	}
	defer f.Close()
	return audit.VerifyExport(ctx, func() (io.Reader, error) {
		if _, err := f.Seek(0, io.SeekStart); err != nil {
			return nil, fmt.Errorf("%s is read twice, so it must be a file and not a pipe", export)
		}
		return asText(f), nil
	}, public, against)
}

// publicKey returns the key that a flag gives or names, or else the store's.
func (a *app) publicKey(flag string) (string, error) {
	if flag == "" {
		g, err := a.gate()
		if err != nil {
			return "", err
		}
		return audit.PublicKey(g.Store)
	}
	text, err := a.readFile(flag, maxCheckpointBytes)
	if err != nil && strings.Count(flag, "+") >= 2 { // NAME+HASH+KEY
		text, err = []byte(flag), nil
	}
	return strings.TrimSpace(string(text)), err
}

func (a *app) readCheckpoints(paths []string, public string) (all []audit.Checkpoint, err error) {
	for _, path := range paths {
		files, err := checkpointFiles(path)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			text, err := a.readFile(file, maxCheckpointBytes)
			if err != nil {
				return nil, fmt.Errorf("reading a checkpoint: %w", err)
			}
			c, err := audit.OpenCheckpoint(file, text, public)
			if err != nil {
				return nil, err
			}
			all = append(all, c)
		}
	}
	return all, nil
}

// checkpointFiles returns a file itself, or a folder's files that are not hidden.
func checkpointFiles(path string) (files []string, err error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, nil //nolint:nilerr // reading it will say what is wrong
	}
	entries, err := os.ReadDir(path)
	for _, e := range entries {
		if !e.IsDir() && !strings.HasPrefix(e.Name(), ".") {
			files = append(files, filepath.Join(path, e.Name()))
		}
	}
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("the folder %s holds no checkpoint", path)
	}
	return files, err
}

// progress shows long work on one line of a terminal, which done clears.
func (a *app) progress() (step func(done, total int64), done func()) {
	if !isTerminal(a.stderr) {
		return nil, func() {}
	}
	last, width := time.Now(), 0
	step = func(done, total int64) {
		if time.Since(last) > 500*time.Millisecond {
			last = time.Now()
			width, _ = fmt.Fprintf(a.stderr, "\rVerified %d of %d entries", done, total)
		}
	}
	return step, func() {
		if width > 0 {
			fmt.Fprintf(a.stderr, "\r%*s\r", width, "")
		}
	}
}

func (a *app) printVerified(v audit.Verified, given int, export bool) {
	what := "The log"
	if export {
		what = "The export"
	}
	a.printf("%s verifies: %s, root %s.", what, entryCount(v.Size-v.After), v.Root)
	if v.After > 0 {
		a.printf("It begins after entry %d.", v.After)
	}
	if v.Erased > 0 {
		a.printf("The details of %s are gone, under a logged erasure.", entryCount(v.Erased))
	}
	if given > v.Checkpoints {
		a.printf("Checkpoints from before it begins could not be compared: %d.", given-v.Checkpoints)
	}
	switch {
	case v.Checkpoints > 0:
		a.printf("It extends each checkpoint that was compared (%d), up to entry %d.", v.Checkpoints, v.Anchored)
	case export:
		a.printf("It is signed by the key. It was compared with no checkpoint but its own, so a log that was rewritten before the export would pass.")
	default:
		a.printf("It was given no checkpoint, so a cut tail or a rewritten log would pass. Keep the output of `procura audit checkpoint` elsewhere, and give it to --against.")
	}
}

func entryCount(n int64) string {
	if n == 1 {
		return "1 entry"
	}
	return fmt.Sprintf("%d entries", n)
}
