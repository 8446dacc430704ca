package verify

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/anchord/anchord/wcm"
)

// WCMTrust is the part of the trust file about WCM evidence.
type WCMTrust struct {
	LeaseKeys  Keys       `yaml:"lease_keys"`
	SweepKeys  Keys       `yaml:"sweep_keys"`
	BrokerKeys Keys       `yaml:"broker_keys"`
	WCM        WCMDemands `yaml:"wcm"`
}

// WCMDemands are what WCM evidence must show, beyond being authentic.
type WCMDemands struct {
	// Weights and Manifest are the digests that a lease must be for.
	Weights  string `yaml:"weights"`
	Manifest string `yaml:"manifest"`
	// SweepRange, unless zero, is memory that each sweep must cover.
	SweepRange wcm.Range `yaml:"sweep_range"`
	Floors     `yaml:",inline"`
	// Waive lists the parts that a case may lack.
	Waive []Part `yaml:"waive"`
	// MaxChallengeAge is how long after its sweep reached the log a lease may start.
	MaxChallengeAge Limit `yaml:"max_challenge_age"`
}

// Floors are the least that a lease must show about how it stops. The zero value demands nothing.
type Floors struct {
	// MaxStopDelay is how long the key may outlive the deadline or the boundary, whichever came first.
	MaxStopDelay Limit         `yaml:"max_stop_delay"`
	Time         wcm.TimeFloor `yaml:"time_floor"`
	Stop         wcm.StopFloor `yaml:"stop_floor"`
}

// A Part is one of the three things that make a WCM case.
type Part string

// The parts.
const (
	QuotePart Part = "quote"
	SweepPart Part = "sweep"
	LeasePart Part = "lease"
)

// UnmarshalText reads a part's name.
func (p *Part) UnmarshalText(text []byte) error {
	if *p = Part(text); !slices.Contains([]Part{QuotePart, SweepPart, LeasePart}, *p) {
		return fmt.Errorf("%.40q is not quote, sweep or lease", text)
	}
	return nil
}

func (t *WCMTrust) speaksOfWCM() bool { return !reflect.ValueOf(*t).IsZero() }
