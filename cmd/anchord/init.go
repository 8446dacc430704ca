package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/anchord/anchord/internal/cli"
	"github.com/anchord/anchord/internal/server"
	"github.com/anchord/anchord/witness"
)

func init() { commands = append(commands, initCommand) }

func initCommand() *cobra.Command {
	var forWitness bool
	var name string
	var algorithms []string
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Prepare a log's or a witness's directory without serving",
		Long: `Prepare a data directory as 'serve' or 'witness' would, and print its public key.
A directory that is already prepared keeps its key.`,
		Example: "  anchord init --data anchord-data --origin log.example.org",
		Args:    cobra.NoArgs,
	}
	flags := cmd.Flags()
	s := newSettings(flags).withIdentity()
	flags.BoolVar(&forWitness, "witness", false, "prepare a witness (in "+defaultWitnessDir+", unless --data is given)")
	flags.StringVar(&name, "name", "", "a new witness's `NAME`")
	flags.StringSliceVar(&algorithms, "algorithm", nil, "a new witness's key: ed25519 (the default), ml-dsa-44, or both as a `LIST`")
	for _, logFlag := range []string{"origin", "witnesses", "config"} {
		cmd.MarkFlagsMutuallyExclusive("witness", logFlag)
	}
	initLog := s.run(func(cmd *cobra.Command, _ []string) error {
		if name != "" || algorithms != nil {
			return cli.Usage(errors.New("--name and --algorithm go with --witness; a log has an --origin"))
		}
		policy, err := server.Init(cmd.Context(), s.Config)
		if err == nil {
			_, err = fmt.Fprintln(cmd.OutOrStdout(), policy.Logs[0].Key)
		}
		return err
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if !forWitness {
			return initLog(cmd, args)
		}
		config := witness.Config{Dir: defaultWitnessDir, Name: name}
		if flags.Changed("data") {
			config.Dir = s.Data
		}
		if config.Algorithms, err = witnessAlgorithms(algorithms); err != nil {
			return cli.Usage(err)
		}
		keys, err := witness.Init(config)
		if err == nil {
			_, err = fmt.Fprint(cmd.OutOrStdout(), witness.PolicyLines(keys, s.PublicURL))
		}
		return err
	}
	return cmd
}
