package main

import (
	"crypto/ed25519"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/anchord/anchord/internal/durable"
	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/internal/keyfile"
)

func init() { commands = append(commands, keygenCommand) }

func keygenCommand() *cobra.Command {
	var out string
	cmd := &cobra.Command{
		Use:     "keygen --out FILE",
		Short:   "Make a key that signs VSTD-3 roots",
		Long:    "Write a new Ed25519 key in PKCS #8 PEM, and print its public half as 'anchor-verify --key' takes it.",
		Example: "  anchord keygen --out fleet.key > fleet.pub",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, key, err := ed25519.GenerateKey(nil)
			if err != nil {
				return err
			}
			text, err := keyfile.MarshalPrivate(key)
			if err != nil {
				return err
			}
			if err := durable.Create(out, text, 0o600); err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), edsig.Public(key))
			return err
		},
	}
	cmd.Flags().StringVar(&out, "out", "", "the `FILE` to write, which must not exist")
	cobra.CheckErr(cmd.MarkFlagRequired("out"))
	return cmd
}
