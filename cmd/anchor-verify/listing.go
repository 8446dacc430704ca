package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/anchord/anchord/internal/cli"
	"github.com/anchord/anchord/verdict"
)

// finishListing is finish for a report that comes with a list: one more member
// of the JSON, or a table after the text, with cells that end in tabs.
func (c *common) finishListing(cmd *cobra.Command, report *verdict.Report, member string, list any, printTable func(io.Writer)) error {
	out := bufio.NewWriter(cmd.OutOrStdout())
	var printed bytes.Buffer
	cmd.SetOut(&printed)
	status := c.finish(cmd, report)
	if _, exit := errors.AsType[cli.Exit](status); status != nil && !exit {
		return status
	}
	if c.json {
		listed, err := json.Marshal(list)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s,%q:%s}\n", bytes.TrimSuffix(printed.Bytes(), []byte("}\n")), member, listed)
	} else {
		table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
		_, _ = printed.WriteTo(out) // The last Flush reports any failure.
		printTable(table)
		_ = table.Flush()
	}
	if err := out.Flush(); err != nil {
		return err
	}
	return status
}
