package witness

import (
	"errors"
	"path/filepath"
	"strconv"
	"time"

	"github.com/anchord/anchord/log/checkpoint"
)

// maxForks bounds the evidence for each log: the first that are proved, and as
// many of the latest that are not. Anyone can cause the second kind, by sending
// an honest checkpoint with a false proof, so they never displace the first.
const maxForks = 32

// A Fork is a refused checkpoint that its log had signed, with the one it was held against.
type Fork struct {
	ID       int64
	Origin   string
	Size     uint64 // Of the refused checkpoint.
	Seen     time.Time
	Proved   bool   // If not, the request may only have had a bad proof.
	Evidence []byte // For checkpoint.ParseFork.
}

// keepIfFork stores a refused checkpoint that conflicts with the one held, or may.
func (w *Witness) keepIfFork(held *cosigned, refused checkpoint.Note, update checkpoint.Update, refusal error) {
	if held.Size == 0 || refused.Size < held.Size || refused.Checkpoint == held.Checkpoint {
		return
	}
	evidence := checkpoint.NewFork(held.note, refused.Marshal(), held.Size, refused.Size, update.Proof)
	proved := evidence.Separates(held.Checkpoint, refused.Checkpoint)
	if !proved && !errors.Is(refusal, checkpoint.ErrProof) {
		return
	}
	fork := Fork{Origin: held.Origin, Size: refused.Size, Seen: w.now(), Proved: proved, Evidence: evidence.Marshal()}
	if !w.store.keep(fork, refused.Root[:]) {
		return
	}
	w.metrics.forks.WithLabelValues(strconv.FormatBool(proved)).Inc()
	logger := w.logger.With("origin", held.Origin, "cosigned", held.Size, "refused", refused.Size)
	if proved {
		logger.Error("a log signed two histories; export the proof with 'anchord witness forks'")
	} else {
		logger.Warn("kept a signed checkpoint whose consistency proof fails; see 'anchord witness forks'")
	}
}

// keep reports whether the evidence was new, and is now stored.
func (s *store) keep(fork Fork, root []byte) (kept bool) {
	err := s.write(func() (err error) {
		kept, err = changedRows(s.db.Exec(`INSERT INTO forks (origin, proved, size, root, seen, evidence) SELECT ?1, ?2, ?3, ?4, ?5, ?6
			WHERE NOT EXISTS (SELECT 1 FROM forks WHERE origin = ?1 AND proved >= ?2 AND size = ?3 AND root = ?4)
			AND NOT (?2 AND (SELECT count(*) FROM forks WHERE origin = ?1 AND proved) >= ?7)`,
			fork.Origin, fork.Proved, fork.Size, root, fork.Seen.Unix(), fork.Evidence, maxForks))
		if kept && err == nil {
			_, err = s.db.Exec(`DELETE FROM forks WHERE id IN
				(SELECT id FROM forks WHERE origin = ? AND NOT proved ORDER BY id DESC LIMIT -1 OFFSET ?)`, fork.Origin, maxForks)
		}
		return err
	})
	return err == nil && kept
}

// ReadForks returns the evidence kept in a witness's directory, oldest first. The witness may be running.
func ReadForks(dir string) (forks []Fork, err error) {
	db, err := format.OpenReadOnly(filepath.Join(dir, stateFile))
	if err != nil {
		return nil, err
	}
	defer db.Close()
	rows, err := db.Query(`SELECT id, origin, size, seen, proved, evidence FROM forks ORDER BY id`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var fork Fork
		var seen int64
		if err := rows.Scan(&fork.ID, &fork.Origin, &fork.Size, &seen, &fork.Proved, &fork.Evidence); err != nil {
			return nil, err
		}
		fork.Seen = time.Unix(seen, 0).UTC()
		forks = append(forks, fork)
	}
	return forks, rows.Err()
}
