package wcm

import "fmt"

// An Event is what a runtime record reports. The numbers are part of the log's leaf format.
type Event uint8

// The events, in the order in which a lease passes through them.
const (
	LeaseStarted Event = iota + 1
	RenewalSucceeded
	LapseDetected
	RevocationDetected
	WipeRequested
	WipeCompleted
	ProcessTerminated
)

var eventNames = [...]string{
	LeaseStarted:       "lease_started",
	RenewalSucceeded:   "renewal_succeeded",
	LapseDetected:      "lapse_detected",
	RevocationDetected: "revocation_detected",
	WipeRequested:      "wipe_requested",
	WipeCompleted:      "wipe_completed",
	ProcessTerminated:  "process_terminated",
}

// Valid reports whether e is one of the seven events.
func (e Event) Valid() bool { return LeaseStarted <= e && e <= ProcessTerminated }

func (e Event) String() string {
	if !e.Valid() {
		return fmt.Sprintf("event %d", uint8(e))
	}
	return eventNames[e]
}
