package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchord/anchord/internal/cli"
	"github.com/anchord/anchord/internal/httpserve"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/witness"
)

const defaultWitnessDir = "witness-data"

func init() { commands = append(commands, witnessCommand) }

func witnessCommand() *cobra.Command {
	var config witness.Config
	var listen, listPath, certFile, keyFile string
	var vkeys, algorithms []string
	cmd := &cobra.Command{
		Use:   "witness",
		Short: "Cosign the checkpoints of any C2SP log",
		Long: `Run a c2sp.org/tlog-witness server. An empty directory gets a new key.
It prints the line that names this witness in a policy file.`,
		Example: `  anchord witness --data witness-data --log "$(cat anchord-data/log.vkey)"`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if config.Algorithms, err = witnessAlgorithms(algorithms); err != nil {
				return cli.Usage(err)
			}
			list, err := witness.NewLogList(vkeys, listPath)
			if err != nil {
				return cli.Usage(err)
			}
			listener, err := httpserve.Listen(listen, certFile, keyFile)
			if err != nil {
				return err
			}
			defer listener.Close()
			return runWitness(cmd, config, list, listener)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&config.Dir, "data", defaultWitnessDir, "the `DIR` of the key and the state")
	flags.StringVar(&listen, "listen", "127.0.0.1:8081", "the `ADDR` to serve on")
	flags.StringVar(&config.Name, "name", "", "a new witness's `NAME`, such as example.org/witness (default: a random one)")
	flags.StringSliceVar(&algorithms, "algorithm", nil, "a new witness's key: ed25519 (the default), ml-dsa-44, or both as a `LIST`")
	flags.StringArrayVar(&vkeys, "log", nil, "the `VKEY` of a log to cosign; repeatable")
	flags.StringVar(&listPath, "logs", "", "a `FILE` of logs' vkeys, read again when it changes")
	flags.StringVar(&certFile, "tls-cert", "", "serve HTTPS with the certificate chain in this PEM `FILE`")
	flags.StringVar(&keyFile, "tls-key", "", "the PEM `FILE` of that certificate's private key")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	cmd.AddCommand(witnessForksCommand())
	return cmd
}

func witnessAlgorithms(names []string) (algorithms []checkpoint.Algorithm, err error) {
	for _, name := range names {
		algorithm, ok := map[string]checkpoint.Algorithm{"ed25519": checkpoint.Ed25519Cosignature, "ml-dsa-44": checkpoint.MLDSA44}[name]
		if !ok {
			return nil, fmt.Errorf("the algorithm %q is neither ed25519 nor ml-dsa-44", name)
		}
		algorithms = append(algorithms, algorithm)
	}
	return algorithms, nil
}

func runWitness(cmd *cobra.Command, config witness.Config, list *witness.LogList, listener *httpserve.Listener) error {
	ctx := cli.UntilSignal(cmd)
	signal.Ignore(syscall.SIGHUP) // People send it to reload, which happens by itself.
	config.Logger = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
	w, err := witness.Open(config)
	if err != nil {
		return err
	}
	if len(list.Logs()) == 0 {
		config.Logger.Warn("no log is listed, so nothing is cosigned; see --log and --logs")
	}
	w.SetLogs(list.Logs())
	go w.Follow(ctx, list, time.Second)
	config.Logger.Info("serving", "url", listener.URL, "logs", len(list.Logs()))
	fmt.Fprint(cmd.OutOrStdout(), witness.PolicyLines(w.Keys(), listener.URL))
	return errors.Join(listener.Serve(ctx, w, config.Logger), w.Close())
}
