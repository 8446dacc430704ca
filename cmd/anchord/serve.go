package main

import (
	"os"
	"runtime"
	"runtime/debug"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/anchord/anchord/internal/cli"
	"github.com/anchord/anchord/internal/server"
)

func init() {
	commands = append(commands, serveCommand)
}

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a log",
		Long: `Run a log. An empty data directory gets a new key, and so a new log, with a
token for submitters, one for auditors, and the policy file to give verifiers.`,
		Example: "  anchord serve --data anchord-data",
		Args:    cobra.NoArgs,
	}
	flags := cmd.Flags()
	s := newSettings(flags).withIdentity()
	flags.BoolVar(&s.Open, "open", false, "take submissions with no token")
	flags.DurationVar(&s.WitnessInterval, "witness-interval", s.WitnessInterval, "the least time between two rounds of cosignatures")
	flags.DurationVar(&s.SealInterval, "seal-interval", s.SealInterval, "the least time between two seals")
	cmd.RunE = s.run(func(cmd *cobra.Command, _ []string) error {
		ctx := cli.UntilSignal(cmd)
		logger := s.Logger(cmd.ErrOrStderr())
		// Tessera reports routine events, such as a new log's lack of a checkpoint, at length.
		klog.SetLogger(logr.FromSlogHandler(logger.Handler()).V(4))
		defer runtime.KeepAlive(paceCollector())
		s.Cores = runtime.GOMAXPROCS(0)
		addSyncThread()
		log, err := server.Open(ctx, s.Config, logger)
		if err != nil {
			return err
		}
		return log.Serve(ctx)
	})
	return cmd
}

// paceCollector lets the heap grow by 64 MiB and a fifth between collections.
// Go's default, which doubles it, collects a small log's heap hundreds of times a
// second and wastes memory on a large one's. The ballast is never touched, so it
// takes no memory. An operator's own setting is left alone.
func paceCollector() (ballast []byte) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return nil
	}
	debug.SetGCPercent(20)
	return make([]byte, 320<<20)
}

// addSyncThread lets one more thread run than there are cores. A goroutine that
// waits for the disk keeps its thread's turn for a while, and under load one nearly
// always waits, so a core would stand idle. An operator's own setting is left alone.
func addSyncThread() {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 1)
	}
}
