package wcm

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/anchord/anchord/internal/canon"
)

// FullRange is the one sweep algorithm that shows anything.
const FullRange = "wcm-full-range-v1"

// In the order in which the SDK saves them.
var sweepMembers = []string{
	"challenge_nonce", "algorithm", "range_start", "range_length", "page_size", "pages_written",
	"pages_read", "aliasing_detected", "readback_hash", keyMember, signatureMember,
}

// A Range is a span of addresses, in bytes.
type Range struct{ Start, Length uint64 }

// Contains reports whether all of inner lies in r.
func (r Range) Contains(inner Range) bool {
	return inner.Start >= r.Start && inner.Length <= r.Length && inner.Start-r.Start <= r.Length-inner.Length
}

func (r Range) String() string { return fmt.Sprintf("%#x:%d", r.Start, r.Length) }

// UnmarshalText reads START:LENGTH, each in decimal or behind 0x in hex.
func (r *Range) UnmarshalText(text []byte) error {
	number := func(digits string) (uint64, error) {
		if digits, isHex := strings.CutPrefix(digits, "0x"); isHex {
			return strconv.ParseUint(digits, 16, 64)
		}
		return strconv.ParseUint(digits, 10, 64)
	}
	startText, lengthText, _ := strings.Cut(strings.ToLower(string(text)), ":")
	start, startErr := number(startText)
	length, lengthErr := number(lengthText)
	if startErr != nil || lengthErr != nil || length == 0 {
		return fmt.Errorf("%.64q is not START:LENGTH in bytes, such as 0x7f0000000000:65536", text)
	}
	*r = Range{start, length}
	return nil
}

// A Sweep is the signed transcript of one memory sweep. One that found aliasing
// or fell short is still authentic: it is evidence of a failure.
type Sweep struct {
	Signed
	Nonce                             string
	Algorithm                         string
	Range                             Range
	PageSize, PagesWritten, PagesRead uint64
	Aliased                           bool
	ReadbackHash                      string
}

func sweepWithDefaults(v canon.Value) canon.Value {
	zero := canon.NewUint(0)
	return withDefaults(v, canon.NewString("legacy-structural-v0").Named("algorithm"), zero.Named("range_start"),
		zero.Named("range_length"), zero.Named("page_size"), zero.Named("pages_written"), zero.Named("pages_read"))
}

// ParseSweep checks a sweep's shape. It does not check the signature, but refuses a sweep with none.
func ParseSweep(v canon.Value) (*Sweep, error) {
	in := read(sweepWithDefaults(v), sweepMembers)
	s := &Sweep{
		Nonce:        in.text("challenge_nonce"),
		Algorithm:    in.text("algorithm"),
		Range:        Range{in.count("range_start"), in.count("range_length")},
		PageSize:     in.count("page_size"),
		PagesWritten: in.count("pages_written"),
		PagesRead:    in.count("pages_read"),
		Aliased:      in.flag("aliasing_detected"),
		ReadbackHash: in.text("readback_hash"),
	}
	if hash, digits, _ := strings.Cut(s.ReadbackHash, ":"); hash != "sha256" && hash != "shake256" ||
		len(digits) != 64 || strings.Trim(digits, "0123456789abcdef") != "" {
		in.check("readback_hash", errors.New("not sha256: or shake256: and 64 lower-case hex digits"))
	}
	if in.err == nil && !in.has(signatureMember) {
		return nil, errors.New("the sweep is unsigned, so anyone could have written it")
	}
	if err := in.signed(&s.Signed); err != nil {
		return nil, err
	}
	return s, nil
}

// CheckCoverage returns nil if the sweep says that it wrote and read every page of its range.
func (s *Sweep) CheckCoverage() error {
	if s.Algorithm != FullRange {
		return fmt.Errorf("the algorithm is %.64q, not %s", s.Algorithm, FullRange)
	}
	if s.Range.Length == 0 || s.PageSize == 0 || s.Range.Length%s.PageSize != 0 {
		return fmt.Errorf("a range of %d bytes is not one or more whole pages of %d", s.Range.Length, s.PageSize)
	}
	if pages := s.Range.Length / s.PageSize; s.PagesWritten != pages || s.PagesRead != pages {
		return fmt.Errorf("of %d pages, %d were written and %d read", pages, s.PagesWritten, s.PagesRead)
	}
	return nil
}
