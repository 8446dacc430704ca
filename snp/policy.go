package snp

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/anchord/anchord/internal/textfile"
)

// A Policy is what a verifier demands of an authentic report. It cannot be
// changed once parsed. Any policy, even an empty one, makes evidence from another
// provider a FAIL; with none, that is UNKNOWN.
type Policy struct {
	platform, guest      bitRule
	rejectUnrecognized   bool
	allowDebug           bool
	requireCRL           bool
	minTCB, minLaunchTCB map[string]TCB // By product; nil if not stated.
	measurements         [][48]byte
	vmpl                 *uint8
}

// bitNames names the bits of a word, by position.
type bitNames []string

var (
	platformBits = bitNames{"smt_enabled", "tsme_enabled", "ecc_enabled", "rapl_disabled",
		"ciphertext_hiding_dram_enabled", "alias_check_complete", "iommu_write_safe", "tio_enabled"}
	guestBits = bitNames{16: "smt_allowed", 18: "migrate_ma", 20: "single_socket", 21: "cxl_allowed",
		22: "mem_aes_256_xts", 23: "rapl_dis", 24: "ciphertext_hiding_dram", 25: "page_swap_disable"}
)

// of returns the names of the bits that are set in word.
func (n bitNames) of(word uint64) (names []string) {
	for ; word != 0; word &= word - 1 {
		if bit := bits.TrailingZeros64(word); bit < len(n) && n[bit] != "" {
			names = append(names, n[bit])
		}
	}
	return names
}

func (n bitNames) list(word uint64) string { return strings.Join(n.of(word), ", ") }

type bitRule struct{ require, forbid uint64 }

// ParsePolicy reads a policy in YAML or JSON. Whatever it does not understand is
// an error, since a misspelt demand would otherwise be no demand.
func ParsePolicy(data []byte) (*Policy, error) {
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("SNP policy: %w", err)
	}
	var document yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return nil, errors.New("SNP policy: it is empty; write {} for a policy with no settings")
	} else if err != nil {
		return nil, fmt.Errorf("SNP policy: %w", err)
	}
	if err := decoder.Decode(new(yaml.Node)); !errors.Is(err, io.EOF) {
		return nil, errors.New("SNP policy: more follows the first document")
	}
	return PolicyFromYAML(document.Content[0])
}

// PolicyFromYAML is [ParsePolicy] for a policy inside a larger YAML document.
func PolicyFromYAML(node *yaml.Node) (*Policy, error) {
	p := new(Policy)
	if err := eachSetting(node, p.set); err != nil {
		return nil, fmt.Errorf("SNP policy: %w", err)
	}
	both := slices.Concat(platformBits.of(p.platform.require&p.platform.forbid), guestBits.of(p.guest.require&p.guest.forbid))
	if len(both) > 0 {
		return nil, fmt.Errorf("SNP policy: it both requires and forbids %s", strings.Join(both, ", "))
	}
	return p, nil
}

func (p *Policy) set(name string, value *yaml.Node) (err error) {
	switch name {
	case "require":
		p.platform.require, err = platformBits.mask(value)
	case "forbid":
		p.platform.forbid, err = platformBits.mask(value)
	case "guest_require":
		p.guest.require, err = guestBits.mask(value)
	case "guest_forbid":
		p.guest.forbid, err = guestBits.mask(value)
	case "reject_unrecognized_bits":
		p.rejectUnrecognized, err = boolean(value)
	case "allow_debug":
		p.allowDebug, err = boolean(value)
	case "require_crl":
		p.requireCRL, err = boolean(value)
	case "min_tcb":
		p.minTCB, err = floors(value)
	case "min_launch_tcb":
		p.minLaunchTCB, err = floors(value)
	case "measurements":
		p.measurements, err = measurements(value)
	case "vmpl":
		p.vmpl = new(uint8)
		*p.vmpl, err = number(value, 3)
	default:
		err = errors.New("no such setting; there are require, forbid, reject_unrecognized_bits, allow_debug, " +
			"guest_require, guest_forbid, min_tcb, min_launch_tcb, measurements, vmpl and require_crl")
	}
	return err
}

func resolved(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// eachSetting walks the nodes itself because decoding into a struct would take
// null for a list, "yes" for a boolean and 1.5 for an integer.
func eachSetting(mapping *yaml.Node, set func(name string, value *yaml.Node) error) error {
	if mapping = resolved(mapping); mapping.Kind != yaml.MappingNode {
		return errors.New("want names with values, such as {name: value}")
	}
	seen := map[string]bool{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		name := resolved(pair[0]).Value
		err := errors.New("it is given twice")
		if !seen[name] {
			seen[name], err = true, set(name, resolved(pair[1]))
		}
		if err != nil {
			return fmt.Errorf("line %d: %.64q: %w", pair[0].Line, name, err)
		}
	}
	return nil
}

func (n bitNames) mask(list *yaml.Node) (mask uint64, err error) {
	if list.Kind != yaml.SequenceNode {
		return 0, errors.New("want a list of names")
	}
	for _, item := range list.Content {
		name := resolved(item).Value
		bit := slices.Index(n, name)
		if bit < 0 || name == "" {
			return 0, fmt.Errorf("%.64q is not one of %s", name, n.list(^uint64(0)))
		}
		mask |= 1 << bit
	}
	return mask, nil
}

func boolean(node *yaml.Node) (value bool, err error) {
	if node.ShortTag() != "!!bool" {
		return false, errors.New("want true or false, without quotes")
	}
	err = node.Decode(&value)
	return value, err
}

// number never reads octal, which would lower a floor written as 024.
func number(node *yaml.Node, limit uint64) (uint8, error) {
	digits, base := node.Value, 10
	if rest, isHex := strings.CutPrefix(digits, "0x"); isHex {
		digits, base = rest, 16
	}
	n, err := strconv.ParseUint(digits, base, 8)
	if err != nil || n > limit || node.ShortTag() == "!!str" {
		return 0, fmt.Errorf("want a whole number from 0 to %d, without quotes", limit)
	}
	return uint8(n), nil
}

func floors(node *yaml.Node) (map[string]TCB, error) {
	byProduct := map[string]TCB{}
	return byProduct, eachSetting(node, func(product string, levels *yaml.Node) error {
		if !slices.Contains([]string{"Milan", "Genoa", "Turin"}, product) {
			return errors.New("the products are Milan, Genoa and Turin")
		}
		var floor TCB
		err := eachSetting(levels, func(name string, level *yaml.Node) (err error) {
			i := slices.IndexFunc(components, func(c component) bool { return c.name == name })
			if i < 0 || name == "fmc" && product != "Turin" {
				return errors.New("the components are bootloader, tee, snp, microcode and, on Turin, fmc")
			}
			*components[i].level(&floor), err = number(level, 255)
			return err
		})
		byProduct[product] = floor
		return err
	})
}

func measurements(list *yaml.Node) (all [][48]byte, err error) {
	if list.Kind != yaml.SequenceNode || len(list.Content) == 0 {
		return nil, errors.New("want a list of one or more measurements")
	}
	for _, item := range list.Content {
		text := resolved(item).Value
		digest, err := hex.DecodeString(text)
		if err != nil || len(digest) != 48 {
			return nil, fmt.Errorf("%.100q is not 96 hex digits", text)
		}
		all = append(all, [48]byte(digest))
	}
	return all, nil
}
