package main

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchord/anchord/internal/cli"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/verify"
)

// common holds the flags that every command takes.
type common struct {
	json      bool
	at        time.Time // Zero unless --at was given.
	trustFile string
	htmlFile  string
}

func newCommon(root *cobra.Command) *common {
	c := new(common)
	flags := root.PersistentFlags()
	flags.BoolVar(&c.json, "json", false, "print the report as JSON")
	flags.Func("html", "also write the report to `FILE`, as one self-contained page", c.setHTMLFile)
	flags.TimeVar(&c.at, "at", time.Time{}, []string{time.RFC3339Nano}, "verify as of `TIME` (RFC 3339; default now)")
	flags.StringVar(&c.trustFile, "trust", "", "YAML `FILE` of trusted keys, roots, policies and the log")
	return c
}

// now is the time as of which evidence is judged.
func (c *common) now() time.Time {
	if c.at.IsZero() {
		return time.Now()
	}
	return c.at
}

// trust returns the trust file's content, or no trust at all without --trust.
func (c *common) trust() (*verify.Trust, error) {
	if c.trustFile == "" {
		return new(verify.Trust), nil
	}
	return verify.LoadTrust(c.trustFile)
}

// finish prints a report and turns its verdict into the exit status.
func (c *common) finish(cmd *cobra.Command, report *verdict.Report) (err error) {
	if c.json {
		err = json.NewEncoder(cmd.OutOrStdout()).Encode(report)
	} else {
		_, err = fmt.Fprint(cmd.OutOrStdout(), report)
	}
	if err == nil && c.htmlFile != "" {
		err = c.writeHTML(cmd, report)
	}
	if err != nil || report.Verdict() == verdict.Pass {
		return err
	}
	return cli.Exit(report.Verdict().ExitStatus())
}
