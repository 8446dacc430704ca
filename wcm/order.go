package wcm

import "time"

// Grace is how long after its deadline a renewal may still be recorded.
const Grace = 5 * time.Second

// MayFollow reports whether e may come right after previous. Zero stands for the start of a lease.
func (e Event) MayFollow(previous Event) bool {
	switch {
	case previous == 0:
		return e == LeaseStarted
	case previous.Renews():
		return e == RenewalSucceeded || e.IsBoundary()
	case previous.IsBoundary():
		return e == WipeRequested
	default:
		return e.Valid() && e == previous+1
	}
}

// Renews reports whether e sets a new deadline: the start, or a renewal.
func (e Event) Renews() bool { return e == LeaseStarted || e == RenewalSucceeded }

// IsBoundary reports whether e ends the right to the key: a lapse or a revocation.
func (e Event) IsBoundary() bool { return e == LapseDetected || e == RevocationDetected }

// Deadline is when a lease that was started or renewed at renewed lapses.
func Deadline(renewed time.Time, cadence time.Duration) time.Time { return renewed.Add(cadence) }

// Overdue reports whether at is past the deadline and its grace. With no cadence, nothing is.
func Overdue(renewed time.Time, cadence time.Duration, at time.Time) bool {
	return cadence > 0 && at.After(Deadline(renewed, cadence).Add(Grace))
}

// StopDelay is how long after the deadline a boundary came: zero if it was early, or with no cadence.
func StopDelay(renewed time.Time, cadence time.Duration, boundary time.Time) time.Duration {
	if cadence == 0 {
		return 0
	}
	return max(0, boundary.Sub(Deadline(renewed, cadence)))
}

// A State is how far a lease has come.
type State uint8

// The states, in order.
const (
	Open     State = iota // No boundary yet.
	Stopping              // Past its boundary, with no completed wipe.
	Wiped                 // The key is wiped, but no termination is recorded.
	Ended                 // The whole ending is recorded.
)

// StateAfter is the state of a lease whose last event is last.
func StateAfter(last Event) State {
	switch last {
	case LapseDetected, RevocationDetected, WipeRequested:
		return Stopping
	case WipeCompleted:
		return Wiped
	case ProcessTerminated:
		return Ended
	default:
		return Open
	}
}

func (s State) String() string { return [...]string{"open", "stopping", "wiped", "ended"}[s] }
