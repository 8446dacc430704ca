// Command anchor-verify checks evidence from confidential runtimes, its inclusion
// in an anchord log, and that nothing was deleted or reset.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/anchord/anchord/internal/cli"
)

// commands holds each command's constructor; a command's file adds its own.
var commands []func(*common) *cobra.Command

func main() { os.Exit(run()) }

func run() int {
	root := &cobra.Command{
		Use:   "anchor-verify",
		Short: "Check evidence from confidential runtimes, and that it is all there",
		Long: `anchor-verify checks evidence from confidential runtimes, its inclusion in an
anchord log, and that nothing was deleted or reset.

Exit status: 0 PASS, 1 FAIL, 2 bad usage or configuration, 3 UNKNOWN, 4 UNSUPPORTED.`,
		Example: "  anchor-verify lease samples/lease.json --trust samples/trust.yaml",
	}
	shared := newCommon(root)
	for _, command := range commands {
		root.AddCommand(command(shared))
	}
	return cli.Main(root, cli.StatusUsage)
}
