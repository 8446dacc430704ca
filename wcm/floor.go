package wcm

import (
	"fmt"
	"slices"
)

// A TimeFloor is how far a runtime's clock, and so its cadence, can be relied on.
type TimeFloor uint8

// The time floors, weakest first.
const (
	TimeNotStated TimeFloor = iota
	TimeNone                // The host can stall the clock.
	TimeWeaker
	TimeSound
)

// A StopFloor is what a runtime says that it does, besides wiping the key, when a lease ends.
type StopFloor uint8

// The stop floors, weakest first.
const (
	StopNotStated StopFloor = iota
	StopNone                // Nothing unloads the model.
	StopAdapter             // Teardown callbacks were supplied.
)

var (
	timeFloorNames = []string{"not stated", "none", "weaker", "sound"}
	stopFloorNames = []string{"not stated", "none", "adapter"}
)

// TimeFloorOf returns the floor that a trusted_time_source gives.
func TimeFloorOf(source string) TimeFloor {
	return TimeFloor(1 + slices.Index([]string{"none-best-effort", "lease-with-op-count-hybrid", "secure-tsc"}, source))
}

// Floors returns what a lease's first record discloses in its detail.
func (r *Record) Floors() (TimeFloor, StopFloor) {
	stop := max(0, slices.Index(stopFloorNames, r.Detail.Get("stop_floor").Text))
	return TimeFloorOf(r.Detail.Get("trusted_time_source").Text), StopFloor(stop)
}

func (f TimeFloor) String() string { return timeFloorNames[f] }
func (f StopFloor) String() string { return stopFloorNames[f] }

// UnmarshalText reads none, weaker or sound.
func (f *TimeFloor) UnmarshalText(text []byte) error { return readFloor(f, timeFloorNames, text) }

// UnmarshalText reads none or adapter.
func (f *StopFloor) UnmarshalText(text []byte) error { return readFloor(f, stopFloorNames, text) }

func readFloor[F ~uint8](floor *F, names []string, text []byte) error {
	i := slices.Index(names, string(text))
	if i < 1 {
		return fmt.Errorf("the floor %.40q is not one of %q", text, names[1:])
	}
	*floor = F(i)
	return nil
}
