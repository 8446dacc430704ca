package demo

import (
	"bytes"
	"context"
	"os"
	"time"

	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/samples"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/verify"
	"github.com/anchord/anchord/wcm"
)

const trustFile = "trust.yaml"

// A Case is a file that a host hands over, and what the verifier makes of it.
type Case struct {
	Title string
	// Args make anchor-verify repeat the check.
	Args []string
	// Report is the verdict with the log, and Alone the one without it.
	Report, Alone *verdict.Report

	command, file, nonce string
}

// judge reads the case and the trust file back from the folder, as anchor-verify would.
func (d *demo) judge(ctx context.Context, c *Case) error {
	c.Args = []string{c.command, d.path(c.file), "--trust", d.path(trustFile)}
	if c.nonce != "" {
		c.Args = append(c.Args, "--nonce", c.nonce)
	}
	trust, err := verify.LoadTrust(d.path(trustFile))
	if err != nil {
		return err
	}
	content, err := os.ReadFile(d.path(c.file))
	if err != nil {
		return err
	}
	check := func(log *verify.Log) (*verdict.Report, error) {
		switch c.command {
		case "lease":
			return verify.Lease(ctx, bytes.NewReader(content), verify.LeaseOptions{Keys: trust.LeaseKeys, Log: log})
		case "sweep":
			return verify.Sweep(ctx, bytes.NewReader(content), verify.SweepOptions{Keys: trust.SweepKeys, Nonce: c.nonce, Log: log})
		default:
			return verify.VSTD(ctx, trust, content, verify.VSTDOptions{At: time.Now(), Log: log})
		}
	}
	log, err := trust.OpenLog(verify.LogTrust{})
	if err != nil {
		return err
	}
	defer log.Client.HTTP.CloseIdleConnections()
	if c.Report, err = check(log); err == nil {
		c.Alone, err = check(nil)
	}
	return err
}

func (d *demo) anchor(ctx context.Context, evidence ...[]byte) (err error) {
	objects := make([]*entry.Object, len(evidence))
	for i, signed := range evidence {
		if objects[i], err = entry.ParseObject(signed); err != nil {
			return err
		}
	}
	_, err = d.client.Submit(ctx, objects)
	return err
}

// keepRenewing renews the leases in turn until ctx ends, so that the explorer has something live to show.
func (d *demo) keepRenewing(ctx context.Context, leases []*wcm.LeaseWriter) error {
	for turn := 0; ; turn++ {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(samples.Step / time.Duration(len(leases))):
		}
		record, err := leases[turn%len(leases)].Next(wcm.RenewalSucceeded, time.Now(), "")
		if err == nil {
			err = d.anchor(ctx, record)
		}
		if err != nil {
			return err
		}
	}
}
