// Package cli is what the two programs share: how a command line is run, and
// how errors and exit statuses come out.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/anchord/anchord/verdict"
)

// StatusUsage is the exit status for bad usage or configuration.
const StatusUsage = 2

// Version is set by the release script.
var Version string

// Help ends in the example, which is what stays on the screen.
const usage = `Usage:
  {{if .Runnable}}{{.UseLine}}{{else}}{{.CommandPath}} COMMAND{{end}}
{{if .HasAvailableSubCommands}}
Commands:{{range .Commands}}{{if .IsAvailableCommand}}
  {{rpad .Name .NamePadding}} {{.Short}}{{end}}{{end}}
{{end}}
Flags:
{{.LocalFlags.FlagUsages}}{{if .HasAvailableInheritedFlags}}
Flags of every command:
{{.InheritedFlags.FlagUsages}}{{end}}{{if .HasExample}}
Examples:
{{.Example}}
{{end}}`

// Exit is an error that only carries an exit status: its cause has been printed.
type Exit int

func (e Exit) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

type usageError struct{ error }

// Usage marks an error, if there is one, as bad usage or configuration.
func Usage(err error) error {
	if err == nil {
		return nil
	}
	return usageError{err}
}

// Main runs root on the process's arguments and returns the exit status. A
// command's own error gives failureStatus; a wrong command line gives StatusUsage.
func Main(root *cobra.Command, failureStatus int) int {
	if root.Version = Version; Version == "" {
		info, _ := debug.ReadBuildInfo()
		root.Version = info.Main.Version
	}
	root.SetUsageTemplate(usage)
	root.SilenceErrors, root.SilenceUsage = true, true
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups(), tidyFlags(cmd.Flags()))
		started = err == nil
		return err
	}
	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[Exit](err); ok {
		return int(status)
	}
	message := strings.Join(strings.Fields(err.Error()), " ")
	fmt.Fprintf(os.Stderr, "%s: error: %s\n", root.Name(), verdict.Printable(message))
	if _, usage := errors.AsType[usageError](err); usage || !started {
		fmt.Fprintf(os.Stderr, "%s: hint: see '%s --help'\n", root.Name(), cmd.CommandPath())
		return StatusUsage
	}
	return failureStatus
}

// opaqueFlags take ids, in which spaces count and which may be empty.
var opaqueFlags = []string{"namespace", "lease-id", "device"}

// tidyFlags drops the space around values, such as the CR that "$(cat FILE)" keeps,
// and refuses empty ones, so that an unset shell variable cannot turn a check off.
func tidyFlags(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(flag *pflag.Flag) {
		var empty bool
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			empty = slices.Contains(list.GetSlice(), "")
		} else if flag.Value.Type() == "string" && !slices.Contains(opaqueFlags, flag.Name) {
			text := strings.TrimSpace(flag.Value.String())
			empty, err = text == "", errors.Join(err, flag.Value.Set(text))
		}
		if empty {
			err = errors.Join(err, fmt.Errorf("--%s is empty", flag.Name))
		}
	})
	return err
}

// UntilSignal returns a context that ends on SIGINT or SIGTERM. A second signal
// ends the process at once.
func UntilSignal(cmd *cobra.Command) context.Context {
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx
}

// Open opens a file, or standard input for "-".
func Open(cmd *cobra.Command, path string) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(cmd.InOrStdin()), nil
	}
	return os.Open(path)
}

// Progress returns a bar on standard error, which is silent unless that is a terminal.
func Progress(total int64, label string) *progressbar.ProgressBar {
	if term.IsTerminal(int(os.Stderr.Fd())) {
		return progressbar.Default(total, label)
	}
	return progressbar.DefaultSilent(total, label)
}
