package verify_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/samples"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/verify"
	"github.com/anchord/anchord/wcm"
)

var (
	leaseAttempt = samples.NewAttempt("lease test", samples.Start)
	leaseKeys    = verify.Keys{edsig.Public(leaseAttempt.RecordKey)}
)

func jsonLines(records [][]byte) io.Reader { return bytes.NewReader(bytes.Join(records, []byte("\n"))) }

// reported returns a function that demands a verdict, and some text in the report.
func reported(t *testing.T, want verdict.Verdict, text string) func(*verdict.Report, error) {
	return func(report *verdict.Report, err error) {
		t.Helper()
		if err != nil || report.Verdict() != want || !strings.Contains(report.String(), text) {
			t.Errorf("want %s with %q, got error %v and\n%v", want, text, err, report)
		}
	}
}

func TestLeaseNamesTheFirstBadRecordInAnyBatch(t *testing.T) {
	records := leaseAttempt.Lease(1500, wcm.LapseDetected)
	options := verify.LeaseOptions{Keys: leaseKeys}
	reported(t, verdict.Pass, "1505, each signed")(verify.Lease(t.Context(), jsonLines(records), options))
	for _, at := range []int{0, 1, 222, 223, 224, 1400, len(records) - 2} {
		for _, damaged := range [][]byte{bytes.Replace(records[at], []byte(`"2026-`), []byte(`"2027-`), 1), nil, []byte("{]"), []byte("{}")} {
			edited := slices.Clone(records)
			edited[at], edited[len(edited)-1] = damaged, []byte("a later fault")
			report, err := verify.Lease(t.Context(), jsonLines(edited), options)
			reported(t, verdict.Fail, "")(report, err)
			if words := strings.Fields(report.Reason()); strings.TrimSuffix(words[1], ":") != fmt.Sprint(at) {
				t.Errorf("record %d is damaged, but: %s", at, report.Reason())
			}
		}
	}
}

func TestLeaseCutAtEveryRecord(t *testing.T) {
	records := leaseAttempt.Lease(1, wcm.RevocationDetected)
	for length, alone := range []verdict.Verdict{1: verdict.Unknown, verdict.Unknown, verdict.Fail, verdict.Fail, verdict.Fail} {
		if length == 0 {
			continue
		}
		cut := records[:length]
		reported(t, alone, "ending")(verify.Lease(t.Context(), jsonLines(cut), verify.LeaseOptions{Keys: leaseKeys}))
		reported(t, verdict.Pass, "completeness was not checked")(verify.Lease(t.Context(), jsonLines(cut), verify.LeaseOptions{Keys: leaseKeys, Prefix: true}))
		reported(t, verdict.Pass, "extends")(verify.Lease(t.Context(), jsonLines(records), verify.LeaseOptions{Keys: leaseKeys, Prior: jsonLines(cut)}))
		reported(t, verdict.Fail, fmt.Sprintf("FAIL: record %d (", length))(verify.Lease(t.Context(), jsonLines(cut),
			verify.LeaseOptions{Keys: leaseKeys, Prefix: true, Prior: jsonLines(records)}))
	}
}

func TestLeaseOptions(t *testing.T) {
	records := leaseAttempt.Lease(1, wcm.LapseDetected)
	for _, c := range []struct {
		options verify.LeaseOptions
		want    verdict.Verdict
		text    string
	}{
		{verify.LeaseOptions{Weights: strings.ToUpper(leaseAttempt.Weights), Nonce: strings.ToUpper(leaseAttempt.Nonce)}, verdict.Pass, "derives"},
		{verify.LeaseOptions{Manifest: leaseAttempt.Weights}, verdict.Fail, "for the manifest"},
		{verify.LeaseOptions{Nonce: samples.Nonce("other")}, verdict.Unknown, "does not derive"},
		{verify.LeaseOptions{Cadence: 35 * time.Second}, verdict.Pass, "26s"},
		{verify.LeaseOptions{Cadence: 34 * time.Second}, verdict.Fail, "record 1 renews the lease 6s after"},
		{verify.LeaseOptions{Prior: jsonLines(leaseAttempt.Lease(2, wcm.LapseDetected))}, verdict.Fail, "record 2 is a fork"},
		{verify.LeaseOptions{Prior: jsonLines(samples.NewAttempt("other", samples.Start).Lease(1, wcm.LapseDetected))}, verdict.Fail, "another lease"},
	} {
		c.options.Keys = leaseKeys
		reported(t, c.want, c.text)(verify.Lease(t.Context(), jsonLines(records), c.options))
	}
	reported(t, verdict.Unknown, "no key is pinned")(verify.Lease(t.Context(), jsonLines(records), verify.LeaseOptions{}))
}

func TestLeaseThatCannotBeReadHasNoVerdict(t *testing.T) {
	records, broken := leaseAttempt.Lease(1, wcm.LapseDetected), errors.New("the disk failed")
	if _, err := verify.Lease(t.Context(), io.MultiReader(jsonLines(records), iotest.ErrReader(broken)), verify.LeaseOptions{}); !errors.Is(err, broken) {
		t.Errorf("got %v for a failed read", err)
	}
	huge := strings.NewReader(`{"detail":"` + strings.Repeat("a", 2*verify.MaxWCMObject+1))
	if _, err := verify.Lease(t.Context(), huge, verify.LeaseOptions{}); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Errorf("got %v for a huge record", err)
	}
	if _, err := verify.Lease(t.Context(), jsonLines(records), verify.LeaseOptions{Prior: strings.NewReader("")}); err == nil {
		t.Error("an empty prior copy was accepted")
	}
}

func BenchmarkLease(b *testing.B) {
	const count = 10000
	file := samples.Array(leaseAttempt.Lease(count-5, wcm.LapseDetected))
	for b.Loop() {
		if report, err := verify.Lease(b.Context(), bytes.NewReader(file), verify.LeaseOptions{Keys: leaseKeys}); err != nil || report.Verdict() != verdict.Pass {
			b.Fatal(report, err)
		}
	}
	b.ReportMetric(float64(b.N)*count/b.Elapsed().Seconds(), "records/s")
}

func ExampleLease() {
	trust, err := verify.LoadTrust("../samples/trust.yaml")
	if err != nil {
		log.Fatal(err)
	}
	file, err := os.Open("../samples/lease.json")
	if err != nil {
		log.Fatal(err)
	}
	defer file.Close()
	report, err := verify.Lease(context.Background(), file, verify.LeaseOptions{Keys: trust.LeaseKeys})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Verdict(), report.Reason())
	// Output: PASS the lease ended with its key wiped
}
