package main

import (
	"cmp"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/anchord/anchord/internal/cli"
	"github.com/anchord/anchord/internal/durable"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
	"github.com/anchord/anchord/verify"
)

func init() { commands = append(commands, historyCommand) }

func historyCommand(c *common) *cobra.Command {
	var saveFile string
	cmd := &cobra.Command{
		Use:   "history [FILE]",
		Short: "Show or save all that the log holds for a stream, signer or model",
		Long: `Show or save all that the log holds for a stream, signer or model, with the
proof that it holds nothing else. The verdict is that of the findings.

FILE is evidence whose streams are looked up; - is standard input. What --save
writes lets any command work offline, with --history.`,
		Example: "  anchor-verify history samples/lease.json --log-policy anchord-data/policy --max-delay off --save history.json",
		Args:    cobra.MaximumNArgs(1),
	}
	subject := addSubjectFlags(cmd)
	cmd.Flags().Var(&subject.Signers, "signer", "every stream in which this key has signed (repeatable)")
	cmd.Flags().StringVar(&saveFile, "save", "", "write the proved history to `FILE`")
	cmd.RunE = subject.run(c, func(log *verify.Log, trust *verify.Trust) error {
		report, streams, err := log.History(cmd.Context(), subject.Subject, trust, c.now())
		if err != nil {
			return err
		}
		if saveFile != "" && len(log.Histories) > 0 {
			if err := durable.Write(saveFile, 0o644, func(w io.Writer) error { return verify.WriteHistories(w, log.Histories) }); err != nil {
				return err
			}
			report.Note("saved", "%s", saveFile)
		}
		type shown struct {
			Stream   entry.Hash        `json:"stream"`
			Entries  []entry.Logged    `json:"entries"`
			Findings []history.Finding `json:"findings"`
		}
		list := make([]shown, len(streams))
		for i, stream := range streams {
			list[i] = shown{stream.ID, stream.Entries, append([]history.Finding{}, stream.Findings...)}
		}
		return c.finishListing(cmd, report, "streams", list, func(table io.Writer) { printStreams(table, streams) })
	})
	return cmd
}

func printStreams(table io.Writer, streams []verify.Examined) {
	for _, stream := range streams {
		marks := map[uint64]string{}
		for _, finding := range stream.Findings {
			marks[finding.Entries[len(finding.Entries)-1]] += "  <- " + string(finding.Kind)
		}
		for i, e := range stream.Entries {
			if i == 0 || stream.Entries[i-1].Signer != e.Signer {
				fmt.Fprintf(table, "\nStream %s, signed by %s\n  ENTRY\tRECEIVED\tDATED\tWHAT\n", e.Stream, e.Signer)
			}
			dated := "-"
			if e.Kind == entry.Record {
				dated = history.Stamp(e.OccurredAt)
			}
			fmt.Fprintf(table, "  %d\t%s\t%s\t%s%s\n", e.Index, history.Stamp(e.LoggedAt), dated, history.Name(&e.Leaf), marks[e.Index])
		}
	}
}

// subjectFlags say what to look up, in which log, and whose keys to trust.
type subjectFlags struct {
	verify.Subject
	log  *logFlags
	keys verify.Keys
}

func addSubjectFlags(cmd *cobra.Command) *subjectFlags {
	s, flags := &subjectFlags{log: addLogFlags(cmd)}, cmd.Flags()
	flags.Var(&s.keys, "key", "trusted key, as text or a file (repeatable)")
	flags.StringVar(&s.Weights, "weights", "", "the leases of the model with this `DIGEST`; with --lease-id or --nonce, one of them")
	flags.StringVar(&s.LeaseID, "lease-id", "", "the lease with this `ID`")
	flags.StringVar(&s.Nonce, "nonce", "", "the sweeps that answer this `NONCE`")
	flags.StringVar(&s.Device, "device", "", "the VSTD-3 device with this `ID`")
	flags.StringVar(&s.Namespace, "namespace", "", "the `NAMESPACE` under which VSTD-3 roots were submitted")
	flags.Func("stream", "the stream with this id, in `HEX` (repeatable)", func(text string) error {
		s.Streams = append(s.Streams, entry.Hash{})
		return s.Streams[len(s.Streams)-1].UnmarshalText([]byte(text))
	})
	return s
}

// run opens the log, the trust file and any evidence file for a command.
func (s *subjectFlags) run(c *common, command func(*verify.Log, *verify.Trust) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		log, trust, err := s.log.require(c)
		if err != nil {
			return err
		}
		trust.LeaseKeys, trust.SweepKeys = append(trust.LeaseKeys, s.keys...), append(trust.SweepKeys, s.keys...)
		trust.RootKeys.Add(s.keys...)
		s.Namespace = cmp.Or(s.Namespace, trust.Namespace)
		if len(args) > 0 {
			file, err := cli.Open(cmd, args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			s.Evidence = file
		}
		return command(log, trust)
	}
}
