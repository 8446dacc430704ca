package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/anchord/anchord/internal/cli"
	"github.com/anchord/anchord/internal/maintain"
	"github.com/anchord/anchord/internal/server"
	"github.com/anchord/anchord/log/entry"
)

func init() { commands = append(commands, fsckCommand, backupCommand, restoreCommand, eraseCommand) }

var errOnS3 = cli.Usage(errors.New("this is for a log in its data directory; for one on S3, see docs/scale-out.md"))

func progress(label string) maintain.Progress {
	return func(total uint64) func(int) {
		bar := cli.Progress(int64(total), label)
		return func(steps int) { _ = bar.Add(steps) } // A bar that cannot be drawn harms nothing.
	}
}

func fsckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fsck",
		Short: "Check everything that a log has stored",
		Long: `Check every leaf, hash, archived object and seal, and hold the index, the mark and
the last checkpoint against them. It changes nothing, and works while the log runs.
On a fault it names the first bad entry and exits with status 1.`,
		Example: "  anchord fsck --data anchord-data",
		Args:    cobra.NoArgs,
	}
	s := newSettings(cmd.Flags())
	cmd.RunE = s.run(func(cmd *cobra.Command, _ []string) error {
		sound, err := maintain.Fsck(cli.UntilSignal(cmd), &s.Config, progress("checking"))
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "sound: %d entries under the root %s\n  %d with archived objects, %d without, %d seals; the index file holds %d\n",
			sound.Size, sound.Root, sound.Archived, sound.Unarchived, sound.Seals, sound.Indexed)
		return err
	})
	return cmd
}

func backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup NEW-DIR",
		Short: "Copy a log while it runs",
		Long: `Write a consistent copy of a log into a new directory. It holds the signing key and
the private archive, so guard it as you do the log. It cannot sign until it is restored.`,
		Example: "  anchord backup --data anchord-data backup-monday",
		Args:    cobra.ExactArgs(1),
	}
	s := newSettings(cmd.Flags())
	cmd.RunE = s.run(func(cmd *cobra.Command, args []string) error {
		if s.OnS3() {
			return errOnS3
		}
		tree, err := maintain.Backup(cli.UntilSignal(cmd), server.Directory(s.Data), server.Directory(args[0]))
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "copied %d entries under the root %s\n", tree.Size, tree.Root)
		return err
	})
	return cmd
}

func restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore [BACKUP]",
		Short: "Bring a copy of a log back into service, without forking it",
		Long: `Put a backup in the data directory, catch up from a mirror, or both.

A copy may lack entries that the log has signed, and signing anything else would fork
the log. So it stays read-only, and this exits with status 1, until a quorum of its
witnesses has seen nothing later, or you give --latest. Run it again, with no backup,
to go on from where it stopped. A mirror is what 'anchor-verify audit --save' keeps.`,
		Example: "  anchord restore backup-monday --data anchord-data --mirror mirror",
		Args:    cobra.MaximumNArgs(1),
	}
	flags := cmd.Flags()
	s := newSettings(flags)
	restore := maintain.Restore{Progress: progress("catching up"), Say: func(format string, args ...any) {
		fmt.Fprintf(cmd.OutOrStdout(), format+"\n", args...)
	}}
	flags.StringVar(&restore.Mirror, "mirror", "", "the `DIR` or URL of the log's tiles")
	flags.BoolVar(&restore.Latest, "latest", false, "state that no other copy of the log has signed more")
	flags.StringVar(&s.Witnesses, "witnesses", "", "the `POLICY` file of the log's witnesses (default: the data directory's)")
	cmd.RunE = s.run(func(cmd *cobra.Command, args []string) error {
		if s.OnS3() {
			return errOnS3
		}
		if restore.Dir, restore.Witnesses = server.Directory(s.Data), s.Witnesses; len(args) > 0 {
			restore.Backup = server.Directory(args[0])
		}
		return restore.Run(cli.UntilSignal(cmd))
	})
	return cmd
}

func eraseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "erase STREAM",
		Short: "Remove a stream's objects from the private archive",
		Long: `Remove the signed objects of one lease, sweep or device from the archive, for good.
The leaves and the tree do not change. It works while the log runs. Backups keep
their copies, and entries that arrive later are archived as usual.

STREAM is the id that GET /v1/entries/INDEX shows.`,
		Example: "  anchord erase 955075f020226fc1985e62377a6f919bab1afe427fc8d789c3b0d6258be6ec58",
		Args:    cobra.ExactArgs(1),
	}
	s := newSettings(cmd.Flags())
	cmd.RunE = s.run(func(cmd *cobra.Command, args []string) error {
		var stream entry.Hash
		if err := stream.UnmarshalText([]byte(args[0])); err != nil {
			return cli.Usage(err)
		}
		entries, erased, err := maintain.Erase(cli.UntilSignal(cmd), &s.Config, stream, progress("searching"))
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "erased %d objects; the stream's %d entries stay in the log\n", erased, entries)
		return err
	})
	return cmd
}
