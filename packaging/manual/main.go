// Manual writes the man pages and the shells' completions into a folder, for a
// release. It is a program of its own to keep a Markdown parser out of procura.
package main

import (
	"errors"
	"log"
	"os"
	"path/filepath"

	"github.com/spf13/cobra/doc"

	"github.com/procura/procura/internal/cli"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: manual FOLDER")
	}
	if err := write(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func write(dir string) error {
	man := filepath.Join(dir, "man")
	if err := os.MkdirAll(man, 0o755); err != nil {
		return err
	}
	root := cli.Commands()
	root.Short, root.DisableAutoGenTag = "the gate between AI agents and what they act on", true
	return errors.Join(
		doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "Procura", Manual: "Procura Manual"}, man),
		root.GenBashCompletionFileV2(filepath.Join(dir, "procura.bash"), true),
		root.GenZshCompletionFile(filepath.Join(dir, "procura.zsh")),
		root.GenFishCompletionFile(filepath.Join(dir, "procura.fish"), true),
	)
}
