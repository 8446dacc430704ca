package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchord/anchord/internal/durable"
	"github.com/anchord/anchord/internal/page"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/verify"
)

// consultedLog is the key, in a command's context, of the *verify.Log that it opened.
type consultedLog struct{}

// setHTMLFile refuses a path before anything is checked or spent, and never lets
// a report take the place of evidence.
func (c *common) setHTMLFile(path string) error {
	c.htmlFile = path
	if path == "" || path == "-" {
		return errors.New("it must name a file")
	}
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		_, err = os.Stat(filepath.Dir(path))
		return err
	} else if err != nil {
		return err
	} else if !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	const doctype = "<!doctype html>"
	start, err := io.ReadAll(io.LimitReader(file, int64(len(doctype))))
	if len(start) > 0 && !bytes.EqualFold(start, []byte(doctype)) {
		return errors.New("it exists and is not an HTML page, so it is not replaced")
	}
	return err
}

// writeHTML saves the report, with a timeline of each stream that was looked up in the log.
func (c *common) writeHTML(cmd *cobra.Command, report *verdict.Report) error {
	html := page.Report{Report: report, Command: cmd.CommandPath(), Version: cmd.Root().Version, Now: time.Now(), At: c.at}
	for _, arg := range cmd.Flags().Args() {
		html.Command += " " + filepath.Base(arg)
	}
	if log, _ := cmd.Context().Value(consultedLog{}).(*verify.Log); log != nil {
		for _, named := range log.Policy.Logs {
			html.Origins = append(html.Origins, named.Origin)
		}
		for _, examined := range log.Examined {
			html.Streams = append(html.Streams, drawable(examined))
		}
	}
	if err := durable.Write(c.htmlFile, 0o644, html.Write); err != nil {
		return fmt.Errorf("writing the HTML report: %w", err)
	}
	return nil
}

func drawable(e verify.Examined) page.Named {
	return page.Named{Name: e.Name, Stream: page.Stream{
		Entries: e.Entries, Findings: e.Findings, Presented: e.Leaves, Prefix: e.Prefix,
		Trusted: func(signer verify.Key) bool {
			return slices.Contains(e.Trusted, signer) || len(e.Leaves) > 0 && e.Leaves[0].Kind != entry.Root && e.Leaves[0].Signer == signer
		},
	}}
}
