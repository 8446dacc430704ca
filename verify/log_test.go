package verify_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/internal/liar"
	"github.com/anchord/anchord/internal/memlog"
	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
	"github.com/anchord/anchord/samples"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/verify"
	"github.com/anchord/anchord/verify/audit"
	"github.com/anchord/anchord/wcm"
)

// The honest lease has records 0 to 6: two renewals, and a revocation at 3. The
// other branch shares records 0 to 2, and renews instead.
var (
	theAttempt  = samples.NewAttempt("log", samples.Start)
	wholeLease  = theAttempt.Lease(2, wcm.RevocationDetected)
	otherBranch = theAttempt.Lease(3, wcm.RevocationDetected)
	runtimeKeys = verify.Keys{edsig.Public(theAttempt.RecordKey)}
	strangerKey = edsig.Public(samples.Key("stranger"))
	// All of both branches is dated before this, and within the limit on delay.
	afterLease = samples.Start.Add(3 * time.Minute)
)

func strangersLease(name string) [][]byte {
	attempt := samples.NewAttempt(name, samples.Start)
	attempt.RecordKey = samples.Key("stranger")
	return attempt.Lease(2, wcm.RevocationDetected)
}

func logOf(l *liar.Log) *verify.Log { return &verify.Log{Policy: l.Policy, Client: l.Client()} }

func leafOf(object []byte) entry.Leaf { return must.Get(entry.ParseObject(object)).Leaf }

// offline returns the log as a verifier has it from a saved history.
func offline(online *verify.Log) *verify.Log {
	var saved bytes.Buffer
	_ = verify.WriteHistories(&saved, online.Histories)
	copied := *online
	copied.Client, copied.Histories = nil, must.Get(verify.ParseHistories(saved.Bytes()))
	return &copied
}

func TestLeaseAgainstItsHistory(t *testing.T) {
	type setup = func(*liar.Log, *verify.LeaseOptions)
	prefix := func(_ *liar.Log, o *verify.LeaseOptions) { o.Prefix = true }
	running := func(_ *liar.Log, o *verify.LeaseOptions) { o.Prefix, o.At = true, samples.Start.Add(2*time.Minute) }
	late := func(l *liar.Log, o *verify.LeaseOptions) { l.Now = l.Now.Add(time.Hour); o.At = l.Now }
	backwards := slices.Clone(wholeLease)
	slices.Reverse(backwards)
	for name, c := range map[string]struct {
		anchored, presented [][]byte
		setup               setup
		want                verdict.Verdict
		text                string
	}{
		"whole":                 {wholeLease, wholeLease, nil, verdict.Pass, "holds nothing else"},
		"backwards and twice":   {slices.Concat(backwards, wholeLease), wholeLease, nil, verdict.Pass, "holds nothing else"},
		"only the head":         {wholeLease[6:], wholeLease, nil, verdict.Pass, "holds nothing else"},
		"revocation cut off":    {wholeLease, wholeLease[:3], nil, verdict.Fail, "deleted: the log holds record 3 (revocation_detected) [entry 3, received 2026-11-02T09:03:00Z] and 3 more"},
		"a copy that is behind": {wholeLease, wholeLease[:3], prefix, verdict.Unknown, "this copy is behind"},
		"rebuilt chain":         {wholeLease, otherBranch, nil, verdict.Fail, "the presented record 3 (renewal_succeeded) is not the log's record 3 (revocation_detected)"},
		"both branches":         {slices.Concat(wholeLease, otherBranch[3:4]), wholeLease, nil, verdict.Fail, "forked"},
		"fork beyond a prefix":  {slices.Concat(wholeLease, otherBranch[3:4]), wholeLease[:2], prefix, verdict.Fail, "holds both"},
		"link from elsewhere":   {wholeLease[4:5], otherBranch[:4], prefix, verdict.Fail, "continues another record"},
		"never anchored":        {strangersLease("other"), wholeLease, nil, verdict.Unknown, "never anchored"},
		"head not anchored":     {wholeLease[:6], wholeLease, nil, verdict.Unknown, "record 6 (process_terminated) is not anchored"},
		"anchored late":         {wholeLease, wholeLease, late, verdict.Unknown, "1h3m0s later"},
		"backfill admitted": {wholeLease, wholeLease, func(l *liar.Log, o *verify.LeaseOptions) { late(l, o); o.Log.MaxDelay = verify.Off },
			verdict.Pass, "may have been backfilled"},
		"running": {wholeLease[:3], wholeLease[:3], func(l *liar.Log, o *verify.LeaseOptions) { running(l, o); l.Now = o.At },
			verdict.Pass, "not past its deadline"},
		"past its deadline": {wholeLease[:3], wholeLease[:3], prefix, verdict.Unknown, "ended at 2026-11-02T09:02:20Z, and the lease has no ending"},
		"second signer":     {slices.Concat(wholeLease, strangersLease("log")), wholeLease, nil, verdict.Unknown, "neither trusted nor listed"},
		"second signer ignored": {slices.Concat(strangersLease("log"), wholeLease), wholeLease,
			func(_ *liar.Log, o *verify.LeaseOptions) { o.Log.Ignored = verify.Keys{strangerKey} }, verdict.Pass, "holds nothing else"},
		"the runtime changed its key": {slices.Concat(strangersLease("log"), wholeLease), wholeLease,
			func(_ *liar.Log, o *verify.LeaseOptions) { o.Keys = append(verify.Keys{strangerKey}, o.Keys...) }, verdict.Fail, "forked"},
		"a day old": {wholeLease, wholeLease, func(_ *liar.Log, o *verify.LeaseOptions) { o.At = o.At.Add(24 * time.Hour) },
			verdict.Unknown, "24h0m0s ago"},
		"a day old and cut": {wholeLease, wholeLease[:3], func(_ *liar.Log, o *verify.LeaseOptions) { o.At = o.At.Add(24 * time.Hour) },
			verdict.Fail, "deleted"},
		"witnessed in the future": {wholeLease, wholeLease, func(_ *liar.Log, o *verify.LeaseOptions) { o.At = o.At.Add(-time.Hour) },
			verdict.Unknown, "in the future"},
		"short of its quorum": {wholeLease, wholeLease, func(l *liar.Log, _ *verify.LeaseOptions) { l.Unwitnessed = true }, verdict.Unknown, "quorum"},
		"quorum none": {wholeLease, wholeLease, func(l *liar.Log, o *verify.LeaseOptions) { o.Log.Policy = &checkpoint.Policy{Logs: l.Policy.Logs} },
			verdict.Pass, "(nothing was witnessed, so the history's age is unknown"},
	} {
		t.Run(name, func(t *testing.T) {
			l := liar.New(t, afterLease)
			options := verify.LeaseOptions{Keys: runtimeKeys, Log: logOf(l), At: afterLease}
			if c.setup != nil {
				c.setup(l, &options)
			}
			l.Anchor(c.anchored...).Seal()
			reported(t, c.want, c.text)(verify.Lease(t.Context(), jsonLines(c.presented), options))
			options.Log = offline(options.Log)
			reported(t, c.want, c.text)(verify.Lease(t.Context(), jsonLines(c.presented), options))
		})
	}
}

// editPair alters the runtime's own list in each history.
func editPair(edit func(*history.List)) func(*history.History) {
	return func(h *history.History) {
		for i := range h.Lists {
			if h.Lists[i].Key.Kind == history.Pair {
				edit(&h.Lists[i])
			}
		}
	}
}

// The host presents a lease that is still running, and the log helps it hide the revocation.
func TestDishonestLogsGetNoPass(t *testing.T) {
	at := samples.Start.Add(2 * time.Minute)
	cut, ending := wholeLease[:3], wholeLease[3:]
	omit := func(i int) func(*liar.Log) {
		return func(l *liar.Log) {
			l.Anchor(ending...).Seal().Edit = editPair(func(list *history.List) { list.Entries = slices.Delete(list.Entries, i, i+1) })
		}
	}
	for name, c := range map[string]struct {
		lie  func(*liar.Log)
		want verdict.Verdict
		text string
	}{
		"no lie, for comparison": {func(*liar.Log) {}, verdict.Pass, "holds nothing else"},
		"omits the first":        {omit(0), verdict.Unknown, "whole list"},
		"omits a middle one":     {omit(3), verdict.Unknown, "whole list"},
		"omits the last":         {omit(6), verdict.Unknown, "whole list"},
		"omits and recounts": {func(l *liar.Log) {
			l.Anchor(ending...).Seal().Edit = editPair(func(list *history.List) { list.Entries, list.Proof.Count = list.Entries[:3], 3 })
		}, verdict.Fail, "not of the runtime"},
		"denies the stream": {func(l *liar.Log) {
			l.Edit = func(h *history.History) {
				for i := range h.Lists {
					h.Lists[i].Entries, h.Lists[i].Proof = nil, new(history.MapProof)
				}
			}
		}, verdict.Fail, "not of the runtime"},
		"answers nothing": {func(l *liar.Log) { l.Edit = func(h *history.History) { h.Lists = nil } }, verdict.Unknown, "whole list"},
		"adds an unproved entry": {func(l *liar.Log) {
			l.Edit = editPair(func(list *history.List) {
				invented := leafOf(ending[0])
				invented.LoggedAt = at
				list.Entries = append(list.Entries, history.Item{Index: 3, Leaf: invented.Marshal()})
			})
		}, verdict.Fail, "not of the runtime"},
		"adds an unproved page": {func(l *liar.Log) {
			l.Edit = func(h *history.History) {
				invented := leafOf(otherBranch[3])
				h.Lists = append(h.Lists, history.List{Key: h.Lists[0].Key, Entries: []history.Item{{Index: 1, Leaf: invented.Marshal()}}})
			}
		}, verdict.Pass, "holds nothing else"},
		"logs an entry that nobody signed": {func(l *liar.Log) {
			invented := leafOf(cut[2])
			invented.Object[0]++
			l.Archive[l.Size()] = l.Archive[2]
			l.Add(invented).Seal()
		}, verdict.Fail, "the log is at fault, not the runtime"},
		"answers with an old seal": {func(l *liar.Log) {
			l.Now = at.Add(-2 * time.Minute)
			old := l.Seal().AnswerUnder
			l.Now = at
			l.Anchor(ending...).Seal().AnswerUnder = old
		}, verdict.Unknown, "2m0s ago"},
		"seals on a private fork": {func(l *liar.Log) { l.Unwitnessed = true; l.Seal() }, verdict.Unknown, "quorum"},
		"shows a private seal under the public checkpoint": {func(l *liar.Log) {
			public := liar.New(t, at).Anchor(wholeLease[:4]...)
			l.Edit = func(h *history.History) { h.Checkpoint = string(public.Signed(4)) }
		}, verdict.Fail, "not of the runtime"},
		"signs nothing": {func(l *liar.Log) {
			l.Edit = func(h *history.History) {
				note := must.Get(checkpoint.ParseUnverified([]byte(h.Checkpoint)))
				note.Signatures = note.Signatures[1:]
				h.Checkpoint = string(note.Marshal())
			}
		}, verdict.Fail, "no signature"},
		"changes its origin": {func(l *liar.Log) {
			l.Edit = func(h *history.History) { h.Checkpoint = "new." + h.Checkpoint }
		}, verdict.Fail, "another log"},
		"talks nonsense": {func(l *liar.Log) { l.Tamper = func(string, []byte) []byte { return []byte("<html>") } }, verdict.Unknown, "could not be obtained"},
		"is gone":        {func(l *liar.Log) { l.Tamper = func(string, []byte) []byte { return nil } }, verdict.Unknown, "404"},
	} {
		t.Run(name, func(t *testing.T) {
			l := liar.New(t, at).Anchor(cut...).Seal()
			c.lie(l)
			reported(t, c.want, c.text)(verify.Lease(t.Context(), jsonLines(cut), verify.LeaseOptions{Keys: runtimeKeys, Prefix: true, Log: logOf(l), At: at}))
		})
	}
}

func auditedState(t *testing.T, l *liar.Log) *audit.State {
	t.Helper()
	dir := t.TempDir()
	auditor := must.Get(audit.Open(audit.Config{Policy: l.Policy, Client: l.Client(), StateDir: dir}))
	defer auditor.Close()
	must.Get(auditor.Run(t.Context(), l.Now))
	return must.Get(audit.ReadState(dir, l.Policy))
}

func TestAnAuditVouchesForSeals(t *testing.T) {
	check := func(l *liar.Log, state *audit.State, want verdict.Verdict, text string) *verify.Log {
		t.Helper()
		log := logOf(l)
		log.Audit = state
		reported(t, want, text)(verify.Lease(t.Context(), jsonLines(wholeLease), verify.LeaseOptions{Keys: runtimeKeys, Log: log, At: l.Now}))
		return log
	}
	honest := liar.New(t, afterLease).Anchor(wholeLease...).Seal()
	first := honest.AnswerUnder
	state := auditedState(t, honest)
	check(honest, nil, verdict.Pass, "the seal was not audited")
	check(honest, state, verdict.Pass, "the seal at entry 7 was audited")
	check(honest.Anchor(strangersLease("other")...).Seal(), state, verdict.Pass, "the audit ends after 8 entries")
	later := auditedState(t, honest)
	honest.AnswerUnder = first
	check(honest, later, verdict.Unknown, "it has a newer one")

	// Only an audit sees through a false map.
	hiding := liar.New(t, afterLease).Anchor(wholeLease...)
	hiding.Hide = func(*entry.Leaf) bool { return true }
	hiding.Anchor(otherBranch[3]).Seal()
	check(hiding, nil, verdict.Pass, "the seal was not audited")
	check(hiding, auditedState(t, hiding), verdict.Fail, "false seal at 8")

	// A fork between the auditor and the verifier is seen online and offline.
	fork := liar.New(t, afterLease.Add(time.Second)).Anchor(wholeLease...).Seal()
	saved := offline(check(fork, state, verdict.Fail, "does not fit a checkpoint that was accepted earlier"))
	reported(t, verdict.Fail, "showed its auditor another entry 7")(verify.Lease(t.Context(), jsonLines(wholeLease), verify.LeaseOptions{Keys: runtimeKeys, Log: saved, At: fork.Now}))

	// The lease came a day late, and the log dated it back.
	backdating := liar.New(t, afterLease.Add(24*time.Hour)).Seal()
	backdating.Now = afterLease
	backdating.Anchor(wholeLease...).Now = afterLease.Add(24 * time.Hour)
	check(backdating.Seal(), nil, verdict.Pass, "within 10m0s")
	check(backdating, auditedState(t, backdating), verdict.Unknown, "cannot be believed")
}

func TestAcceptedAnswersFormOneHistory(t *testing.T) {
	for seed := range uint64(10) {
		r := rand.New(rand.NewPCG(seed, 0))
		forks := [2]*liar.Log{liar.New(t, afterLease), liar.New(t, afterLease)}
		for i, l := range forks {
			l.Add(memlog.Record(0, 0, uint64(i))).Seal()
		}
		log, accepted := logOf(forks[0]), map[int]bool{}
		for range 12 {
			i := r.IntN(2)
			for range r.IntN(3) {
				forks[i].Add(memlog.Random(r, 5)).Seal()
			}
			log.Client = forks[i].Client()
			report, _, _ := log.History(t.Context(), verify.Subject{Nonce: "unused"}, new(verify.Trust), afterLease)
			if report.Verdict() == verdict.Pass {
				accepted[i] = true
			}
		}
		if len(accepted) != 1 {
			t.Errorf("seed %d: accepted answers from the forks %v", seed, accepted)
		}
	}
}

func TestSweepAgainstItsHistory(t *testing.T) {
	nonce := theAttempt.Nonce
	clean, retried, failedElsewhere := theAttempt.Sweep(nonce, false), theAttempt.Sweep(nonce, true), theAttempt.Sweep("another", true)
	for text, c := range map[string]struct {
		anchored [][]byte
		want     verdict.Verdict
	}{
		"no earlier failed sweep":              {[][]byte{theAttempt.Sweep("another", false), clean, clean}, verdict.Pass},
		"answered twice":                       {[][]byte{clean, retried}, verdict.Fail},
		"which reports aliased memory":         {[][]byte{retried}, verdict.Fail},
		"the same signer failed before":        {[][]byte{failedElsewhere, clean}, verdict.Unknown},
		"(a later sweep by this signer failed": {[][]byte{clean, failedElsewhere}, verdict.Pass},
		"never anchored":                       {[][]byte{failedElsewhere}, verdict.Unknown},
	} {
		// What `history --nonce` saves must be enough for the sweep's check.
		log := logOf(liar.New(t, afterLease).Anchor(c.anchored...).Seal())
		if _, _, err := log.History(t.Context(), verify.Subject{Nonce: nonce}, new(verify.Trust), afterLease); err != nil {
			t.Fatal(err)
		}
		for _, log := range []*verify.Log{offline(log), log} {
			options := verify.SweepOptions{Keys: verify.Keys{edsig.Public(theAttempt.SweepKey)}, Nonce: nonce, Log: log, At: afterLease}
			reported(t, c.want, text)(verify.Sweep(t.Context(), bytes.NewReader(clean), options))
		}
	}
}

func TestDeviceAgainstItsHistory(t *testing.T) {
	id := entry.DeviceStream("", "gpu")
	root := func(epoch, sequence uint64, branch byte) entry.Leaf {
		return entry.Leaf{Kind: entry.Root, Stream: id, Signer: runtimeKeys[0], OccurredAt: afterLease,
			Position: entry.Position{Epoch: epoch, Sequence: sequence}, RollingRoot: entry.Hash{byte(epoch), byte(sequence), branch}}
	}
	events := []entry.Leaf{root(0, 0, 0), root(0, 1, 0), root(1, 0, 0), root(1, 1, 0)}
	events[0].OccurredAt = afterLease.Add(-time.Hour) // Only anchored events need be prompt.
	for text, c := range map[string]struct {
		anchored []entry.Leaf
		prefix   bool
		want     verdict.Verdict
	}{
		"holds nothing else":                    {[]entry.Leaf{events[3], events[1]}, false, verdict.Pass},
		"1h0m0s later":                          {events, false, verdict.Unknown},
		"epoch 0, sequence 1 is not anchored":   {events[2:], false, verdict.Unknown},
		"reset or rewritten":                    {[]entry.Leaf{root(1, 0, 1), events[3]}, false, verdict.Fail},
		"holds the root at epoch 0, sequence 2": {[]entry.Leaf{root(0, 2, 0), events[3]}, true, verdict.Fail},
		"holds the root at epoch 2":             {[]entry.Leaf{root(2, 0, 0)}, false, verdict.Fail},
		"this copy is behind":                   {[]entry.Leaf{root(2, 0, 0)}, true, verdict.Unknown},
	} {
		report, log := new(verdict.Report), logOf(liar.New(t, afterLease).Add(c.anchored...).Seal())
		log.Client.AuditToken = ""
		log.Check(t.Context(), report, afterLease, verify.Stream{Name: "device", ID: id, Leaves: events, Trusted: runtimeKeys, Prefix: c.prefix})
		reported(t, c.want, text)(report, nil)
	}
}

func TestAFailSaysOnWhoseWord(t *testing.T) {
	l := liar.New(t, afterLease).Anchor(wholeLease...).Seal()
	check := func(token, text string) {
		t.Helper()
		log := logOf(l)
		log.Client.AuditToken = token
		reported(t, verdict.Fail, text)(verify.Lease(t.Context(), jsonLines(wholeLease[:3]), verify.LeaseOptions{Keys: runtimeKeys, Log: log, At: afterLease}))
	}
	check("", "(on the log's word)")
	check("auditor", "(proved by the signer's own signature)")
	l.Archive[3] = bytes.Replace(l.Archive[3], []byte("revoked"), []byte("renewed"), 1)
	check("auditor", "the log is at fault, not the runtime")
	delete(l.Archive, 3)
	check("auditor", "(on the log's word)")
}

func TestTrustFileNamesTheLog(t *testing.T) {
	l := liar.New(t, afterLease)
	dir := filepath.Dir(l.PolicyFile(t))
	open := func(settings string, override verify.LogTrust) (*verify.Log, error) {
		path := filepath.Join(dir, "trust.yaml")
		if err := os.WriteFile(path, []byte(settings), 0o600); err != nil {
			t.Fatal(err)
		}
		trust, err := verify.LoadTrust(path)
		if err != nil {
			return nil, err
		}
		return trust.OpenLog(override)
	}
	log := must.Get(open("log: {policy: policy, max_age: 5m, max_delay: off}", verify.LogTrust{MaxAge: verify.Limit(time.Hour)}))
	if log.Client == nil || log.MaxAge.Or(0) != time.Hour || log.MaxDelay != verify.Off {
		t.Errorf("got %+v", log)
	}
	if log := must.Get(open("", verify.LogTrust{})); log != nil {
		t.Errorf("no settings gave %+v", log)
	}
	for settings, text := range map[string]string{
		"log: {url: 'http://127.0.0.1:1'}":         "only under its policy",
		"log: {policy: policy, max_age: 60}":       "neither a duration",
		"log: {policy: policy, url: 'localhost'}":  "neither a log's URL",
		"log: {policy: policy, history: policy}":   "not a history",
		"log: {policy: policy, audit_state: none}": "audit state",
		"log: {policy: trust.yaml}":                "log policy",
	} {
		if _, err := open(settings, verify.LogTrust{}); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("%s: got %v, want %q", settings, err, text)
		}
	}
}

func FuzzSavedHistory(f *testing.F) {
	online := logOf(liar.New(f, afterLease).Anchor(wholeLease...).Seal())
	check := func(log *verify.Log) *verdict.Report {
		return must.Get(verify.Lease(context.Background(), jsonLines(wholeLease[:3]), verify.LeaseOptions{Keys: runtimeKeys, Prefix: true, Cadence: time.Hour, Log: log, At: afterLease}))
	}
	check(online)
	f.Add(must.Get(online.Histories[0].Marshal()))
	f.Fuzz(func(t *testing.T, saved []byte) {
		if histories, err := verify.ParseHistories(saved); err == nil {
			if report := check(&verify.Log{Policy: online.Policy, Histories: histories}); report.Verdict() == verdict.Pass {
				t.Fatal(report)
			}
		}
	})
}

func ExampleLog_Check() {
	var log *verify.Log // Trust.OpenLog gives nil if no log is configured.
	report := &verdict.Report{Claim: "the evidence is sound"}
	report.Pass("evidence", "checked elsewhere")
	log.Check(context.Background(), report, time.Now())
	fmt.Println(report.Headline())
	// Output: the evidence is sound (completeness was not checked)
}
