// Procura stands between AI agents and what they act on.
package main

import (
	"os"

	"github.com/procura/procura/internal/cli"
	_ "github.com/procura/procura/internal/startup"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
