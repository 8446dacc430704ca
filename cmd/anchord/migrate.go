package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/anchord/anchord/internal/cli"
	"github.com/anchord/anchord/internal/server"
)

func init() { commands = append(commands, migrateCommand) }

func migrateCommand() *cobra.Command {
	var from string
	cmd := &cobra.Command{
		Use:   "migrate --from DIR --config FILE",
		Short: "Move a stopped log from SQLite to S3 and MySQL",
		Long: `Move a stopped log, with its archive and tokens, to the empty storage that the
config file's s3 section names. Its key and root stay the same, so old receipts
verify and witnesses carry on. The config file's data directory, which must be
new, becomes the first front end's. The old one can then be read, but signs
nothing. If the move is interrupted, run the same command again.`,
		Example: "  anchord migrate --from anchord-data --config s3.yaml --data front-end-1\n  anchord serve --config s3.yaml --data front-end-1",
		Args:    cobra.NoArgs,
	}
	s := newSettings(cmd.Flags())
	cmd.Flags().StringVar(&from, "from", "", "the `DIR` of the log to move")
	cmd.RunE = s.run(func(cmd *cobra.Command, _ []string) error {
		if from == "" || !s.OnS3() {
			return cli.Usage(errors.New("name the old directory with --from, and the storage in the s3 section of --config"))
		}
		bar := cli.Progress(1, "copying entries") // The total comes with the first step.
		tree, err := server.Migrate(cli.UntilSignal(cmd), server.Directory(from), s.Config, func(done, total uint64) {
			bar.ChangeMax64(int64(total))
			_ = bar.Set64(int64(done))
		})
		if _ = bar.Exit(); err == nil {
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "moved %d entries, with the root %s, to %s\n%s is the first front end's directory, and %s no longer signs\n",
				tree.Size, tree.Root, s.S3, s.Data, from)
		}
		return err
	})
	return cmd
}
