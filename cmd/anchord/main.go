// Command anchord runs a transparency log for evidence from confidential
// runtimes, or a witness, and submits evidence to a log.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/anchord/anchord/internal/cli"
)

// commands holds each command's constructor; a command's file adds its own.
var commands []func() *cobra.Command

func main() { os.Exit(run()) }

func run() int {
	root := &cobra.Command{
		Use:     "anchord",
		Short:   "An append-only transparency log for evidence from confidential runtimes",
		Example: "  anchord demo\n  anchord serve --data anchord-data",
	}
	for _, command := range commands {
		root.AddCommand(command())
	}
	return cli.Main(root, 1)
}
