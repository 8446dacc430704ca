package wcm

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// MaxCadence is the longest cadence that is told apart; a longer one is read as this.
const MaxCadence = (1<<32 - 1) * time.Second

// ParseTime reads a signer's time as UTC. It takes RFC 3339 with up to nine
// fraction digits, a space in place of the T, and the common slip "+00:00Z".
func ParseTime(text string) (time.Time, error) {
	const dateEnd, secondsEnd = len(time.DateOnly), len(time.DateTime)
	standard := text
	if strings.HasSuffix(text, "+00:00Z") {
		standard = text[:len(text)-1]
	}
	if len(standard) > secondsEnd && standard[dateEnd] == ' ' {
		standard = standard[:dateEnd] + "T" + standard[dateEnd+1:]
	}
	// time.Parse also takes a one-digit hour, a comma, any number of digits, and offsets out of range.
	if at, err := time.Parse(time.RFC3339, standard); err == nil && standard[dateEnd+3] == ':' && at.Year() > 0 {
		zone := strings.TrimLeft(standard[secondsEnd:], ".0123456789")
		if zone[0] != ',' && len(standard)-len(zone) <= secondsEnd+10 && (zone == "Z" || zone[1:3] < "24" && zone[4:] < "60") {
			return at.UTC(), nil
		}
	}
	return time.Time{}, fmt.Errorf("%.64q is not a date and time with a zone", text)
}

func formatTime(at time.Time) string { return at.UTC().Format(time.RFC3339Nano) }

// ParseCadence reads a cadence as a manifest states it: digits, then s, m, h or d.
func ParseCadence(text string) (time.Duration, error) {
	if trimmed := strings.TrimSpace(text); trimmed != "" {
		last := len(trimmed) - 1
		n, err := strconv.ParseUint(strings.TrimSpace(trimmed[:last]), 10, 64)
		if i := strings.IndexByte("smhd", trimmed[last]); err == nil && n > 0 && i >= 0 {
			return cadenceOf(float64(n) * [...]float64{1, 60, 3600, 86400}[i]), nil
		}
	}
	return 0, fmt.Errorf("%.64q is not a cadence such as 30s, 5m, 1h or 1d", text)
}

func cadenceOf(seconds float64) time.Duration {
	return time.Duration(min(seconds, MaxCadence.Seconds())) * time.Second
}
