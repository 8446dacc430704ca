package vstd

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
)

// A Map is a free-form object, held as its canonical JSON. Empty means {}.
type Map string

// An Integer is a whole number of any size, held in decimal.
type Integer string

func (n Integer) check() error {
	if strings.ContainsAny(string(n), ".eE") {
		return fmt.Errorf("%.32s is not an integer", n)
	}
	return nil
}

// An Epoch numbers the time from one boot or reset to the next. The format sets
// no upper bound, so it is held in decimal.
type Epoch string

// EpochOf returns the epoch numbered n.
func EpochOf(n uint64) Epoch { return Epoch(strconv.FormatUint(n, 10)) }

func (e Epoch) check() error {
	if strings.ContainsAny(string(e), "-.eE") {
		return fmt.Errorf("%.32s is not an integer from 0 up", e)
	}
	return nil
}

// Compare orders epochs by number.
func (e Epoch) Compare(other Epoch) int {
	if e == other {
		return 0
	}
	return cmp.Or(cmp.Compare(len(e), len(other)), strings.Compare(string(e), string(other)))
}

// A Position is a place in a device's history.
type Position struct {
	Epoch    Epoch  `vstd:"epoch"`
	Sequence uint64 `vstd:"sequence"`
}

// Compare orders positions by epoch, then sequence.
func (p Position) Compare(other Position) int {
	return cmp.Or(p.Epoch.Compare(other.Epoch), cmp.Compare(p.Sequence, other.Sequence))
}

func (p Position) String() string {
	return fmt.Sprintf("epoch %.40s, sequence %d", p.Epoch, p.Sequence)
}

// PPM is a share of a device, in millionths.
type PPM uint64

// WholeDevice is all of a device's capacity.
const WholeDevice PPM = 1_000_000

func (p PPM) check() error {
	if p < 1 || p > WholeDevice {
		return fmt.Errorf("%d is not from 1 to %d", p, WholeDevice)
	}
	return nil
}

// appendBase64 is as lenient as VSTD's reference: it allows spare bits and
// padding after a full group, and no line breaks.
func appendBase64(dst []byte, text string) ([]byte, bool) {
	if bare := strings.TrimRight(text, "="); len(bare)%4 == 0 && bare != "" {
		text = bare
	}
	dst, err := base64.StdEncoding.AppendDecode(dst, []byte(text))
	return dst, err == nil && !strings.Contains(text, "\n") && !strings.Contains(text, "\r")
}
