package verify_test

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anchord/anchord/internal/liar"
	"github.com/anchord/anchord/internal/memlog"
	"github.com/anchord/anchord/samples"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/verify"
	"github.com/anchord/anchord/wcm"
)

func trusting(keys verify.Keys) *verify.Trust {
	return &verify.Trust{WCMTrust: verify.WCMTrust{LeaseKeys: keys}}
}

func TestCustody(t *testing.T) {
	renamed := samples.NewAttempt("renamed", samples.Start).Lease(2, wcm.LapseDetected)
	running := samples.NewAttempt("running", afterLease).Lease(0, wcm.LapseDetected)[:1]
	for name, c := range map[string]struct {
		anchored       [][]byte
		keys, ignored  verify.Keys
		want           verdict.Verdict
		text, statuses string
	}{
		"all wiped":        {slices.Concat(wholeLease, renamed), runtimeKeys, nil, verdict.Pass, "2 leases", "ended ended"},
		"none":             {[][]byte{theAttempt.Sweep("nonce", false)}, runtimeKeys, nil, verdict.Unknown, "no lease", ""},
		"one running":      {slices.Concat(wholeLease, running), runtimeKeys, nil, verdict.Unknown, "is running", "ended running"},
		"a new lease id":   {slices.Concat(wholeLease[:3], renamed), runtimeKeys, nil, verdict.Unknown, "overdue wipe", "overdue ended"},
		"not terminated":   {wholeLease[:6], runtimeKeys, nil, verdict.Unknown, "no termination", "wiped"},
		"no wipe anchored": {slices.Concat(wholeLease[:5], wholeLease[6:]), runtimeKeys, nil, verdict.Unknown, "record 5 is not anchored", "ended"},
		"forked":           {slices.Concat(wholeLease, otherBranch[3:]), runtimeKeys, nil, verdict.Fail, "signer's own signature", "forked"},
		"a stranger's":     {slices.Concat(wholeLease, strangersLease("other")), runtimeKeys, nil, verdict.Unknown, "neither trusted", "ended ended"},
		"a stranger joins": {slices.Concat(strangersLease("log"), wholeLease), runtimeKeys, nil, verdict.Unknown, "neither trusted", "ended"},
		"ignored":          {slices.Concat(wholeLease, strangersLease("other")[:1]), runtimeKeys, verify.Keys{strangerKey}, verdict.Pass, "1 lease", "ended"},
		"no key":           {wholeLease, nil, nil, verdict.Unknown, "no key is pinned", "ended"},
	} {
		t.Run(name, func(t *testing.T) {
			log := logOf(liar.New(t, afterLease).Anchor(c.anchored...).Seal())
			log.Ignored = c.ignored
			trust := &verify.Trust{WCMTrust: verify.WCMTrust{LeaseKeys: c.keys}}
			report, leases, err := log.Custody(t.Context(), strings.ToUpper(strings.TrimPrefix(theAttempt.Weights, "sha256:")), trust, afterLease)
			reported(t, c.want, c.text)(report, err)
			var statuses []string
			for _, lease := range leases {
				statuses = append(statuses, lease.Status)
			}
			if got := strings.Join(statuses, " "); got != c.statuses {
				t.Errorf("the leases are %q, want %q", got, c.statuses)
			}
			if report, _, _ := offline(log).Custody(t.Context(), theAttempt.Weights, trust, afterLease); report.Verdict() != c.want {
				t.Errorf("offline: %v", report)
			}
		})
	}
}

func TestCustodyBoundsTheStopDelay(t *testing.T) {
	log := logOf(liar.New(t, afterLease).Anchor(wholeLease...).Seal()) // Its key is wiped a second after the revocation.
	trust := &verify.Trust{WCMTrust: verify.WCMTrust{LeaseKeys: runtimeKeys}}
	for limit, want := range map[time.Duration]verdict.Verdict{time.Second: verdict.Pass, time.Second / 2: verdict.Fail} {
		trust.WCM.MaxStopDelay = verify.Limit(limit)
		report, _, err := log.Custody(t.Context(), theAttempt.Weights, trust, afterLease)
		reported(t, want, "lease")(report, err)
	}
}

func TestHistoryFindsEachSubject(t *testing.T) {
	l := liar.New(t, afterLease).Anchor(slices.Concat(wholeLease, strangersLease("other"))...).Anchor(theAttempt.Sweep(theAttempt.Nonce, false)).Seal()
	for text, subject := range map[string]verify.Subject{
		"7 signed objects in 1 stream":   {Weights: theAttempt.Weights, LeaseID: wcm.LeaseID(theAttempt.Nonce)},
		"8 signed objects in 2 streams":  {Weights: theAttempt.Weights, Nonce: theAttempt.Nonce},
		"14 signed objects in 2 streams": {Weights: theAttempt.Weights},
		"holds 7 signed objects":         {Signers: verify.Keys{strangerKey}},
		"holds 14 signed objects":        {Signers: verify.Keys{strangerKey}, Evidence: jsonLines(wholeLease[:1])},
		"it holds nothing":               {Device: "gpu"},
	} {
		report, _, err := logOf(l).History(t.Context(), subject, new(verify.Trust), afterLease)
		reported(t, verdict.Pass, text)(report, err)
	}
	for _, subject := range []verify.Subject{{}, {LeaseID: "alone"}, {Evidence: strings.NewReader("{}")}} {
		if _, _, err := logOf(l).History(t.Context(), subject, new(verify.Trust), afterLease); err == nil {
			t.Errorf("%+v was taken", subject)
		}
	}
}

func TestAStrangerCannotMakeAHistoryFail(t *testing.T) {
	forger := samples.NewAttempt("log", samples.Start)
	forger.RecordKey = samples.Key("stranger")
	l := liar.New(t, afterLease).Anchor(slices.Concat(wholeLease, strangersLease("log"), forger.Lease(3, wcm.LapseDetected))...).Seal()
	report, _, err := logOf(l).History(t.Context(), verify.Subject{Weights: theAttempt.Weights}, trusting(runtimeKeys), afterLease)
	reported(t, verdict.Unknown, "neither trusted")(report, err)
}

func TestAReportOnManyStreamsStaysShort(t *testing.T) {
	l := liar.New(t, memlog.Epoch)
	for stream := range 300 {
		l.Add(memlog.Record(stream, 0, 1))
	}
	log := logOf(l.Seal())
	log.Client.AuditToken = ""
	report, streams, err := log.History(t.Context(), verify.Subject{Signers: verify.Keys{memlog.Signer(0)}}, new(verify.Trust), l.Now)
	if reported(t, verdict.Fail, "280 more")(report, err); len(streams) != 300 || len(report.Checks) > 50 {
		t.Errorf("%d streams in %d checks", len(streams), len(report.Checks))
	}
}

func TestRecover(t *testing.T) {
	saved := func(records [][]byte) string { return fmt.Sprintf("[\n%s\n]\n", bytes.Join(records, []byte(",\n"))) }
	check := func(l *liar.Log, want verdict.Verdict, text string, leases ...[][]byte) {
		t.Helper()
		log := logOf(l)
		log.MaxAge = verify.Off
		report, files, err := log.Recover(t.Context(), verify.Subject{Evidence: jsonLines(wholeLease[:1])}, trusting(runtimeKeys), l.Now.Add(time.Hour))
		reported(t, want, text)(report, err)
		if !slices.EqualFunc(files, leases, func(file []byte, lease [][]byte) bool { return string(file) == saved(lease) }) {
			t.Errorf("%s: recovered %s", text, files)
		}
	}
	l := liar.New(t, afterLease).Anchor(slices.Concat(wholeLease[3:], wholeLease[:3])...).Seal()
	check(l, verdict.Pass, "7 signed objects", wholeLease)
	check(l.Anchor(otherBranch[3:]...).Seal(), verdict.Fail, "signer's own signature", otherBranch, wholeLease)

	l = liar.New(t, afterLease).Anchor(wholeLease...).Seal()
	l.Archive[6] = l.Archive[5]
	check(l, verdict.Fail, "does not back record 6", wholeLease[:6])
	l.Archive[6] = nil
	check(l, verdict.Unknown, "entry 6: it was erased", wholeLease[:6])
	clear(l.Archive)
	check(l, verdict.Unknown, "only 0 of 7")
}

func ExampleLog_Custody() {
	trust, err := verify.LoadTrust("../samples/trust.yaml")
	if err != nil {
		panic(err)
	}
	// With a URL in place of the saved history, the log is asked.
	log, err := trust.OpenLog(verify.LogTrust{Policy: "testdata/log/policy", History: "testdata/log/history.json", MaxDelay: verify.Off})
	if err != nil {
		panic(err)
	}
	const weights = "sha256:0c374084d58c2c2fffe415ae1eaff1b6a6af0922ffed2318292dc919cdb75268"
	report, leases, err := log.Custody(context.Background(), weights, trust, time.Now())
	if err != nil {
		panic(err)
	}
	fmt.Println(report.Verdict(), leases[0].Status, leases[0].Wiped)
	// Output: PASS ended 2026-11-02T09:02:01Z
}
