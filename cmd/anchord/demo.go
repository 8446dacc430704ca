package main

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/anchord/anchord/internal/cli"
	"github.com/anchord/anchord/internal/demo"
	"github.com/anchord/anchord/internal/server"
	"github.com/anchord/anchord/verdict"
)

func init() { commands = append(commands, demoCommand) }

func demoCommand() *cobra.Command {
	var config demo.Config
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "See a witnessed log catch a deleted record and a restored snapshot",
		Long: `Run a log with three witnesses, anchor freshly signed evidence in it, and verify
honest and dishonest copies. It prints the command that repeats each check, and
serves the log and its explorer until it is interrupted.

Each run gets new keys, and a new numbered folder under --dir.`,
		Example: "  anchord demo",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config.OrAnyPort = !cmd.Flags().Changed("listen")
			config.Logger = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))
			klog.SetLogger(logr.Discard())
			return demo.Run(cli.UntilSignal(cmd), config, func(result *demo.Result) { printDemo(cmd.OutOrStdout(), result) })
		},
	}
	cmd.Flags().StringVar(&config.Dir, "dir", "anchord-demo", "the `DIR` under which to keep the evidence and the log")
	cmd.Flags().StringVar(&config.Listen, "listen", server.Defaults().Listen, "the `ADDR` to serve on; a free port stands in for the default if that is taken")
	return cmd
}

func printDemo(out io.Writer, result *demo.Result) {
	fmt.Fprint(out, "A log and three witnesses are running, and runtimes have anchored what they signed.\n",
		"Their hosts now hand over six files. Every signature in them is valid.\n")
	verifier := verifierCommand()
	for _, c := range result.Cases {
		fmt.Fprintf(out, "\n%s  %s", c.Report.Verdict(), c.Title)
		if alone := c.Alone.Verdict(); alone != c.Report.Verdict() {
			fmt.Fprintf(out, " (without the log: %s)", alone)
		}
		fmt.Fprintln(out)
		if c.Report.Verdict() != verdict.Pass {
			for _, line := range lineOfWords.FindAllStringSubmatch(verdict.Printable(c.Report.Reason()), -1) {
				fmt.Fprintln(out, "      "+line[1])
			}
		}
		fmt.Fprintf(out, "      %s %s\n", verifier, shellWords(c.Args...))
	}
	fmt.Fprintf(out, "\nPaste a command into another terminal to repeat it; add --html report.html for a page.\n"+
		"Explore the log at %s (Ctrl-C stops it).\n", result.URL)
}

var (
	lineOfWords = regexp.MustCompile(`(\S.{0,85}|\S+)(?: |$)`)
	plainWord   = regexp.MustCompile(`^[\w./:=@+-]+$`)
)

func shellWords(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = word; !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// verifierCommand is how to run, from here, the anchor-verify that belongs with this program.
func verifierCommand() string {
	const name = "anchor-verify"
	self, _ := os.Executable() // Without it, nothing is found beside it.
	beside, err := exec.LookPath(filepath.Join(filepath.Dir(self), name))
	if onPath, _ := exec.LookPath(name); err == nil && onPath != beside {
		return shellWords(beside)
	}
	if _, notCheckout := os.Stat(filepath.Join("cmd", name)); err != nil && notCheckout == nil {
		return "go run ./cmd/" + name
	}
	return name
}
