// Package audit replays an anchord log from its tiles, and so checks what
// witnesses cannot: that every seal holds the true map of the entries it covers,
// and that the log's times fit the witnesses'.
//
// [Open] an [Auditor] and call [Auditor.Run], once or again and again. With a
// state directory it resumes where it stopped, notices a fork between two runs,
// and lets a verifier ask whether a seal was audited ([ReadState]).
package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/internal/durable"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
	"github.com/anchord/anchord/verdict"
)

// The names of the checks in an audit's report.
const (
	CheckCheckpoint = "checkpoint"
	CheckQuorum     = "quorum"
	CheckStale      = "stale checkpoint"
	CheckFork       = "log fork"
	CheckRollback   = "rollback"
	CheckEntries    = "entries"
	CheckSeals      = "seals"
	CheckTimes      = "log times"
)

// Config says what to audit. Only Policy and Client are required.
type Config struct {
	Policy *checkpoint.Policy
	Client *client.Client
	// StateDir keeps the audit's progress and the evidence of any fault. If it is
	// empty, the audit starts from entry 0 and evidence goes to the working directory.
	StateDir string
	// MirrorDir gets a static c2sp.org/tlog-tiles copy of the log.
	MirrorDir string
	// Progress hears how far a stage ("copying" or "auditing") has come.
	Progress func(stage string, done, total uint64)
	Observer Observer
}

// An Observer sees each entry that is audited, in order, at least once.
type Observer interface {
	// Entry must not keep a seal's checkpoint.
	Entry(e *entry.Logged, links history.Links)
	// Commit comes before the entries so far are recorded as audited. The map holds exactly those.
	Commit(*history.Map) error
}

// An Auditor follows one log. It is not safe for concurrent use.
type Auditor struct {
	Config
	store    *store
	state    *State
	replayed *history.Map // It may be behind state.Audited, and never ahead.
	mirror   *client.Client
}

// Open locks and reads the state directory, which it creates if need be.
func Open(config Config) (_ *Auditor, err error) {
	a := &Auditor{Config: config, state: &State{Version: stateVersion}, replayed: history.NewMap(window)}
	if a.Progress == nil {
		a.Progress = func(string, uint64, uint64) {}
	}
	if a.MirrorDir != "" {
		if err := os.MkdirAll(a.MirrorDir, 0o755); err != nil {
			return nil, err
		}
		if a.mirror, err = client.New(a.MirrorDir); err != nil {
			return nil, err
		}
	}
	if a.StateDir != "" {
		err = a.resume()
	}
	return a, err
}

// State is what has been audited so far. It is valid until the next call of Run.
func (a *Auditor) State() *State { return a.state }

// A setback is something about the log that ends a run. Other errors are the auditor's own.
type setback struct {
	check string
	error
}

func (s setback) Unwrap() error { return s.error }

// Run fetches the log's checkpoint and audits the entries that are new under it.
// The report also repeats each fault that an earlier run proved. An error means
// that ctx ended or that the auditor's own files failed; progress is kept.
func (a *Auditor) Run(ctx context.Context, now time.Time) (*verdict.Report, error) {
	report := new(verdict.Report)
	from := a.state.Audited
	err := a.run(ctx, report, now)
	if failure := a.commit(); failure != nil || ctx.Err() != nil {
		return nil, errors.Join(failure, ctx.Err())
	}
	stopped, ok := errors.AsType[setback](err)
	if err != nil && !ok {
		return nil, err
	}
	for _, fault := range a.state.Faults {
		report.Fail(fault.Check, "%s", fault.Detail)
	}
	if misdated := a.state.Times.Misdated; len(misdated) > 0 {
		report.Fail(CheckTimes, "%s", misdated[len(misdated)-1].Detail)
	}
	switch {
	case errors.Is(err, errForked):
	case errors.Is(err, client.ErrFalseAnswer):
		report.Fail(stopped.check, "%v", err)
	case err != nil:
		report.Unknown(stopped.check, "%v", err)
	default:
		a.summarize(report, from)
	}
	return report, nil
}

func (a *Auditor) run(ctx context.Context, report *verdict.Report, now time.Time) error {
	signed, err := a.Client.Checkpoint(ctx)
	if err != nil {
		return setback{CheckCheckpoint, fmt.Errorf("the log's checkpoint could not be obtained: %w", err)}
	}
	current, err := a.Policy.VerifyAt(signed, now)
	if errors.Is(err, checkpoint.ErrNoQuorum) {
		report.Unknown(CheckQuorum, "%v", err) // The log did sign it, so it is still worth auditing.
	} else if errors.Is(err, checkpoint.ErrMalformed) {
		return setback{CheckCheckpoint, fmt.Errorf("the answer is no checkpoint: %w", err)}
	} else if err != nil {
		return setback{CheckCheckpoint, fmt.Errorf("%w: %w", client.ErrFalseAnswer, err)}
	}
	if err := a.accept(ctx, current); err != nil {
		return err
	}
	source := a.Client
	if a.mirror != nil {
		if err := a.updateMirror(ctx, current); err != nil {
			return err
		}
		source = a.mirror
	}
	err = a.replay(ctx, source.Tree(ctx, current.Checkpoint), now)
	if stopped, ok := errors.AsType[setback](err); ok && source == a.mirror && !errors.Is(err, entry.ErrNewerFormat) && !errors.Is(err, errForked) {
		return fmt.Errorf("the mirror in %s is damaged; remove it, and it will be copied again: %w", a.MirrorDir, stopped.error)
	} else if err != nil {
		return err
	}
	a.state.Times.witnessed(current)
	return a.proveFalseSeal(ctx, current)
}

func (a *Auditor) summarize(report *verdict.Report, from uint64) {
	s := a.state
	report.Claim = fmt.Sprintf("the entries of %s form its signed tree of size %d, and every seal is true", s.Accepted.Origin, s.Audited)
	report.Pass(CheckCheckpoint, "size %d, root %s", s.Accepted.Size, s.Accepted.Root)
	if !s.has(CheckEntries) {
		report.Pass(CheckEntries, "%d replayed now and %d before, all well formed and under that root", s.Audited-from, from)
	}
	if !s.has(CheckSeals) {
		report.Pass(CheckSeals, "%d recomputed", s.Seals)
	}
	if !a.Policy.HasQuorum() {
		report.Caveat("nothing was witnessed")
		report.Skip("the log's times, and whether it shows everyone this tree: the policy says quorum none")
	} else if len(s.Times.Misdated) == 0 {
		report.Pass(CheckTimes, "no entry's time contradicts the witnesses by more than %s", TimeSlack)
	}
	if at := s.Accepted.WitnessedAt; !at.IsZero() {
		report.Note("witnessed", "%s", history.Stamp(at))
		report.Note("longest wait", "%s from the log's time to the witnesses', at entry %d", s.Times.LongestWait, s.Times.LongestWaitAt)
	}
	if a.MirrorDir != "" {
		report.Note("mirror", "%s", a.MirrorDir)
	}
	report.Skip("the signatures behind the entries, which only the private archive holds")
	if a.Observer == nil {
		report.Skip("what the entries show (see anchor-verify monitor)")
	}
}

// accept makes current the newest checkpoint, if it extends the one before.
func (a *Auditor) accept(ctx context.Context, current checkpoint.Verified) error {
	if held := a.state.Accepted; held.Note != nil {
		if err := a.extends(ctx, held, current); err != nil {
			return err
		}
	}
	a.state.Accepted, a.state.Checkpoint = current, string(current.Note)
	return a.store.saveState(a.state)
}

// errForked ends a run whose fault is already recorded.
var errForked = errors.New("the log has forked")

// extends checks that the log has only grown from held to current.
func (a *Auditor) extends(ctx context.Context, held, current checkpoint.Verified) error {
	forked, err := a.Compare(ctx, held, current)
	_, undecided := errors.AsType[setback](err)
	if root, unknown := a.replayed.TreeRoot(current.Size); undecided && unknown == nil && root != current.Root {
		// We know the root at that size, but only the larger tree's tiles would prove it to others.
		fork := checkpoint.Fork{Old: current.Note, New: held.Note}
		forked, err = true, a.recordFork(CheckRollback, &fork, "the log went back from %d entries to another history of %d; both checkpoints are in %s", held.Size, current.Size)
	}
	switch {
	case forked && err == nil:
		return setback{CheckFork, errForked}
	case current.Size < held.Size && (err == nil || undecided):
		return setback{CheckStale, fmt.Errorf("the log shows a checkpoint of size %d, but had shown one of size %d", current.Size, held.Size)}
	}
	return err
}

// Compare reports whether two checkpoints that the log signed conflict. If so, it
// saves the evidence and records the fault. An error means that it cannot tell.
func (a *Auditor) Compare(ctx context.Context, one, other checkpoint.Verified) (forked bool, _ error) {
	if one.Origin != other.Origin {
		return false, setback{CheckCheckpoint, fmt.Errorf("%w: its origin changed from %q to %q", client.ErrFalseAnswer, one.Origin, other.Origin)}
	}
	var fork *checkpoint.Fork
	var err error
	for _, source := range []*client.Client{a.mirror, a.Client} { // A log that was rolled back has lost its old tiles.
		if source != nil {
			if fork, err = source.FindFork(ctx, one, other); err == nil {
				break
			}
		}
	}
	if err != nil {
		return false, setback{CheckCheckpoint, fmt.Errorf("the trees of size %d and %d could not be compared: %w", one.Size, other.Size, err)}
	} else if fork == nil {
		return false, nil
	}
	return true, a.recordFork(CheckFork, fork, "the log signed two histories, of %d and %d entries; the proof is in %s", one.Size, other.Size)
}

func (a *Auditor) recordFork(check string, fork *checkpoint.Fork, format string, size, otherSize uint64) error {
	if a.state.has(check) {
		return nil
	}
	evidence := fork.Marshal()
	path := filepath.Join(a.StateDir, fmt.Sprintf("log-%.12s.fork", entry.DomainHash("fork", evidence)))
	if err := durable.WriteFile(path, evidence, 0o644); err != nil {
		return err
	}
	a.state.record(check, format, size, otherSize, path)
	return a.store.saveState(a.state)
}

func (a *Auditor) updateMirror(ctx context.Context, current checkpoint.Verified) error {
	var held checkpoint.Verified
	signed, err := os.ReadFile(filepath.Join(a.MirrorDir, "checkpoint"))
	if err == nil {
		if held, err = signedByLog(a.Policy, signed); err != nil {
			return fmt.Errorf("%s is not a mirror of this log: %w", a.MirrorDir, err)
		}
		err = a.extends(ctx, held, current)
	}
	if err != nil && (held.Note != nil || !errors.Is(err, fs.ErrNotExist)) {
		return err
	}
	return a.copyLog(ctx, a.MirrorDir, held.Size, current)
}

// proveFalseSeal keeps what shows a seal to be false: the signed tree, with every
// entry. Nothing shorter would do, since only a replay gives the true map.
func (a *Auditor) proveFalseSeal(ctx context.Context, current checkpoint.Verified) error {
	for i := range a.state.Faults {
		if fault := &a.state.Faults[i]; fault.Check == CheckSeals && fault.Evidence == "" {
			dir := cmp.Or(a.MirrorDir, a.Client.Directory())
			if dir == "" {
				dir = filepath.Join(a.StateDir, fmt.Sprintf("false-seal-%.12s", entry.Hash(current.Root)))
				if err := a.copyLog(ctx, dir, 0, current); err != nil {
					return err
				}
			}
			fault.Evidence, fault.Detail = dir, fault.Detail+"; to prove it offline, audit the copy of the log in "+dir
		}
	}
	return nil
}
