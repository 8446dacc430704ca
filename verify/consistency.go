package verify

import (
	"context"
	"errors"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/verdict"
)

const checkConsistency = "consistency"

// Consistency verifies that the log only grew from one signed checkpoint to
// another. Given a proof it works offline; with none, it reads the log's tiles.
// If the two conflict, it also returns evidence that verifies offline.
func (l *Log) Consistency(ctx context.Context, oldNote, newNote []byte, proof []tlog.Hash, now time.Time) (*verdict.Report, *checkpoint.Fork) {
	report := &verdict.Report{Claim: "the log only grew between the two checkpoints"}
	older, oldOK := l.checkCheckpoint(report, "old checkpoint", oldNote, now)
	newer, newOK := l.checkCheckpoint(report, "new checkpoint", newNote, now)
	if !oldOK || !newOK {
		return report, nil
	}
	if !l.Policy.HasQuorum() {
		unwitnessed(report, "others may have been shown another history")
	}
	report.Skip("what the entries say, and whether the log's seals are true (see audit)")

	var fork *checkpoint.Fork
	var err error
	switch needsProof := older.Size > 0 && older.Size != newer.Size; {
	case older.Origin != newer.Origin:
		report.Fail(checkConsistency, "the checkpoints are from different logs, %q and %q", older.Origin, newer.Origin)
		return report, nil
	case older.Size == newer.Size && older.Root != newer.Root:
		fork = &checkpoint.Fork{Old: oldNote, New: newNote}
	case older.Size <= newer.Size && (len(proof) > 0 || !needsProof):
		if err := newer.VerifyConsistency(older.Checkpoint, proof); err != nil {
			candidate := checkpoint.NewFork(oldNote, newNote, older.Size, newer.Size, proof)
			if _, _, unproved := candidate.Verify(l.Policy.Logs); unproved != nil {
				report.Fail(checkConsistency, "%v", err)
				return report, nil
			}
			fork = &candidate
		}
	case l.Client != nil:
		fork, err = l.Client.FindFork(ctx, older, newer)
	default:
		err = errors.New("it takes the log's tiles (--url) or a proof (--proof) to compare trees of different sizes")
	}
	switch {
	case fork != nil:
		failForked(report, older.Checkpoint, newer.Checkpoint)
	case older.Size > newer.Size:
		report.Fail(checkConsistency, "the new checkpoint has %d entries and the old one %d: the log went back, or the two are in the wrong order", newer.Size, older.Size)
	case err != nil:
		addLogError(report, checkConsistency, err)
	default:
		report.Pass(checkConsistency, "the tree of size %d extends the one of size %d", newer.Size, older.Size)
	}
	return report, fork
}

// Fork verifies evidence that the log signed two histories, as a monitor or a
// witness saves it. Evidence that holds is a FAIL. If it lacks a proof, the
// checkpoints are compared by the log's tiles.
func (l *Log) Fork(ctx context.Context, fork checkpoint.Fork, now time.Time) (*verdict.Report, *checkpoint.Fork) {
	report := new(verdict.Report)
	switch older, newer, err := fork.Verify(l.Policy.Logs); {
	case errors.Is(err, checkpoint.ErrForkUnproved):
		return l.Consistency(ctx, fork.Old, fork.New, nil, now)
	case err != nil: // A FAIL here would read as proof against the log.
		report.Unknown("fork evidence", "it shows nothing about this log: %v", err)
		return report, nil
	default:
		failForked(report, older, newer)
		return report, &fork
	}
}

func failForked(report *verdict.Report, one, other checkpoint.Checkpoint) {
	report.Fail(checkConsistency, "the log forked: %s signed a tree of size %d and one of size %d that does not extend it",
		one.Origin, min(one.Size, other.Size), max(one.Size, other.Size))
}

// checkCheckpoint reports on one checkpoint, and whether the log signed it.
func (l *Log) checkCheckpoint(report *verdict.Report, name string, note []byte, now time.Time) (checkpoint.Verified, bool) {
	verified, err := l.Policy.VerifyAt(note, now)
	switch {
	case errors.Is(err, checkpoint.ErrNoQuorum):
		report.Unknown(name, "%v", err)
	case err != nil:
		report.Fail(name, "%v", err)
		return verified, false
	default:
		report.Pass(name, "%s signed size %d, root %s", verified.Origin, verified.Size, verified.Root)
	}
	return verified, true
}
