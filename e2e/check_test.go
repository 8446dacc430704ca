package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/anchord/anchord/samples"
	"github.com/anchord/anchord/wcm"
)

// A savedCase is a whole attempt on disk.
type savedCase struct {
	*samples.Attempt
	dir, trust string
}

func saveCase(t *testing.T, name string, start time.Time, demands string) savedCase {
	attempt, dir := samples.NewAttempt(name, start), t.TempDir()
	files := attempt.Case()
	files["case-trust.yaml"] = append(files["case-trust.yaml"], demands...)
	if err := files.Write(dir); err != nil {
		t.Fatal(err)
	}
	return savedCase{attempt, filepath.Join(dir, "case"), filepath.Join(dir, "case-trust.yaml")}
}

func (c savedCase) anchor(log *served, pattern string) {
	log.submit(must(filepath.Glob(filepath.Join(c.dir, pattern)))(log.t)...).expect(0)
}

func TestCaseAgainstTheLogAndAsABundle(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	vkey := strings.TrimSpace(run(t, "anchord", "init", "--data", dir).expect(0).stdout)
	witness := start(t, "anchord", "witness", "--data", t.TempDir(), "--listen", "127.0.0.1:0", "--name", "w", "--log", vkey)
	policy := saved(t, "witnesses", []byte(witness.await(`(?m)((?:^witness .*\n)+)`)+"quorum w"))
	log := serve(t, dir, "--witnesses", policy, "--witness-interval", "0s")
	c := saveCase(t, "whole", time.Now().Add(-3*time.Minute), "")
	honest, cutOff := filepath.Join(t.TempDir(), "honest.json"), filepath.Join(t.TempDir(), "cut.json")
	check := func(args ...string) outcome {
		return log.verify(append([]string{"check", "--trust", c.trust}, args...)...)
	}

	c.anchor(log, "*-evidence.json")
	check(c.dir).expect(3, "^UNKNOWN: the log holds nothing for this lease")
	c.anchor(log, "lease.json")
	check(c.dir, "--nonce", c.Nonce, "--save", honest).expect(0, "^PASS: .*the whole story")

	// The host drops the revocation: the broker's denial, and the end of the lease.
	cut := saved(t, "lease.jsonl", c.Lease(2, wcm.RevocationDetected)[:3]...)
	release := filepath.Join(c.dir, "release-evidence.json")
	check(cut, release, filepath.Join(c.dir, "chain.pem"), "--save", cutOff).expect(1, `^FAIL: evidence was deleted: .*record 3`)
	pins := saved(t, "trust.yaml", c.Trust())
	run(t, "anchor-verify", "lease", cut, "--trust", pins).expect(3)
	log.verify("lease", cut, "--trust", pins).expect(1, `^FAIL: evidence was deleted: .*record 3`)
	log.verify("sweep", release, "--trust", pins, "--nonce", c.Nonce).expect(0)

	// A failed attempt on the same challenge comes to light after the bundle was saved.
	log.submit(saved(t, "hidden.json", c.Sweep(c.Nonce, true))).expect(0)
	log.verify("sweep", release, "--trust", pins, "--nonce", c.Nonce).expect(1, "answered twice")
	check(honest, "--url", log.url).expect(1, "answered twice")

	log.stop()
	check(c.dir).expect(3, "could not be obtained")
	check(honest, "--max-age", "1ms").expect(0, "^PASS: .*as of 2.*the bundle's time")
	check(honest, "--at", time.Now().AddDate(5, 0, 0).Format(time.RFC3339)).expect(3, "max-age")
	check(cutOff).expect(1, "evidence was deleted")
	run(t, "anchor-verify", "check", cutOff, "--trust", c.trust).expect(3, "no policy")

	// Neither another log's key nor a bundle stripped of its history will do.
	otherLog := t.TempDir()
	run(t, "anchord", "init", "--data", otherLog).expect(0)
	if o := run(t, "anchor-verify", "check", honest, "--trust", c.trust, "--log-policy", filepath.Join(otherLog, "policy")); o.status == 0 {
		t.Errorf("the bundle passes under another log's policy:\n%s", o.stdout)
	}
	head, _, _ := bytes.Cut(must(os.ReadFile(honest))(t), []byte("\n"))
	check(saved(t, "stripped.json", head)).expect(3)
}

func TestANewLeaseOnAnOldChallenge(t *testing.T) {
	t.Parallel()
	log := serve(t, t.TempDir())
	c := saveCase(t, "late", time.Now().Add(time.Minute), "  max_challenge_age: 1us\n")
	c.anchor(log, "*-evidence.json")
	c.anchor(log, "lease.json")
	log.verify("check", c.dir, "--trust", c.trust).expect(1, "^FAIL: a new lease was started on an old challenge")
}
