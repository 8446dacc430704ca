package main

import (
	"errors"
	"fmt"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchord/anchord/ingest"
	"github.com/anchord/anchord/internal/cli"
	"github.com/anchord/anchord/internal/durable"
	"github.com/anchord/anchord/internal/keyfile"
)

func init() { commands = append(commands, tokenCommand) }

func tokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "token",
		Short:   "Add, list and revoke tokens, while the log runs",
		Example: "  anchord token add fleet-a --quota 60000 --out fleet-a.token\n  anchord token revoke fleet-a",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return cli.Usage(errors.New("say add, list or revoke")) },
	}
	cmd.AddCommand(tokenAddCommand(), tokenListCommand(), tokenRevokeCommand())
	return cmd
}

// withTokens completes a command that works on a log's tokens.
func withTokens(cmd *cobra.Command, body func(tokens *ingest.Tokens, args []string) error) *cobra.Command {
	s := newSettings(cmd.Flags())
	cmd.RunE = s.run(func(cmd *cobra.Command, args []string) error {
		tokens, err := s.Tokens(cmd.Context())
		if err != nil {
			return err
		}
		return body(tokens, args)
	})
	return cmd
}

func tokenAddCommand() *cobra.Command {
	var auditor bool
	var signers []string
	var quota uint32
	var out string
	cmd := &cobra.Command{
		Use:     "add NAME",
		Short:   "Make a token; only its hash is kept",
		Example: "  anchord token add regulator --auditor --out regulator.token",
		Args:    cobra.ExactArgs(1),
	}
	flags := cmd.Flags()
	flags.BoolVar(&auditor, "auditor", false, "a token that reads the archive, not one that submits")
	flags.StringArrayVar(&signers, "signer", nil, "allow only objects signed by this `KEY`; repeatable")
	flags.Uint32Var(&quota, "quota", 0, "allow `N` new entries a minute (default: the log's quota)")
	flags.StringVar(&out, "out", "", "write the token to a new, private `FILE`, not to standard output")
	cmd.MarkFlagsMutuallyExclusive("auditor", "signer")
	cmd.MarkFlagsMutuallyExclusive("auditor", "quota")
	return withTokens(cmd, func(tokens *ingest.Tokens, args []string) (err error) {
		grant := ingest.Grant{Name: args[0], Role: ingest.Submitter, Quota: int(quota)}
		if auditor {
			grant.Role = ingest.Auditor
		}
		if grant.Signers, err = keyfile.PublicAll(signers); err != nil {
			return cli.Usage(err)
		}
		token, err := tokens.Add(cmd.Context(), grant)
		if err != nil {
			return err
		}
		if out == "" {
			_, err = fmt.Fprintln(cmd.OutOrStdout(), token)
		} else {
			err = durable.Create(out, []byte(token+"\n"), 0o600)
		}
		if err != nil {
			err = errors.Join(err, tokens.Revoke(cmd.Context(), grant.Name)) // Nobody has it.
		}
		return err
	})
}

func tokenListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the tokens' names and limits", Example: "  anchord token list", Args: cobra.NoArgs}
	return withTokens(cmd, func(tokens *ingest.Tokens, _ []string) error {
		grants, err := tokens.List(cmd.Context())
		if err != nil {
			return err
		}
		table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "NAME\tROLE\tQUOTA\tSIGNERS")
		for _, grant := range grants {
			quota, signers := "default", "any"
			if grant.Quota > 0 {
				quota = fmt.Sprintf("%d/min", grant.Quota)
			}
			if len(grant.Signers) > 0 {
				signers = fmt.Sprint(grant.Signers)
			}
			if grant.Role == ingest.Auditor {
				quota, signers = "-", "-"
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", grant.Name, grant.Role, quota, signers)
		}
		return table.Flush()
	})
}

func tokenRevokeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "revoke NAME", Short: "Revoke a token; no server honours it once this returns",
		Example: "  anchord token revoke regulator", Args: cobra.ExactArgs(1),
	}
	return withTokens(cmd, func(tokens *ingest.Tokens, args []string) error {
		err := tokens.Revoke(cmd.Context(), args[0])
		if err == nil {
			time.Sleep(ingest.RevocationDelay)
		}
		return err
	})
}
