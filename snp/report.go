package snp

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/sha512"
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/google/go-sev-guest/abi"
)

// ReportSize is the length of a report of any version.
const ReportSize = abi.ReportSize

// A report is read in place. No field has moved between versions, whereas
// decoding parsers have refused each new one.
type report [ReportSize]byte

func (r *report) u32(offset int) uint32 { return binary.LittleEndian.Uint32(r[offset:]) }
func (r *report) u64(offset int) uint64 { return binary.LittleEndian.Uint64(r[offset:]) }

func (r *report) version() uint32       { return r.u32(0x000) }
func (r *report) guestPolicy() uint64   { return r.u64(0x008) }
func (r *report) vmpl() uint32          { return r.u32(0x030) }
func (r *report) algorithm() uint32     { return r.u32(0x034) }
func (r *report) platformInfo() uint64  { return r.u64(0x040) }
func (r *report) signer() Signer        { return Signer(r[0x048] >> 2 & 7) }
func (r *report) reportData() [64]byte  { return [64]byte(r[0x050:]) }
func (r *report) measurement() [48]byte { return [48]byte(r[0x090:]) }
func (r *report) id() [32]byte          { return [32]byte(r[0x140:]) }
func (r *report) hostData() [32]byte    { return [32]byte(r[0x0C0:]) }
func (r *report) reportedTCB() [8]byte  { return [8]byte(r[0x180:]) }
func (r *report) chipID() [64]byte      { return [64]byte(r[0x1A0:]) }
func (r *report) launchTCB() [8]byte    { return [8]byte(r[0x1F0:]) }
func (r *report) padding() []byte       { return r[0x330:] }

// A Signer is the kind of key that signed a report.
type Signer uint8

const (
	// VCEK is the key of one chip.
	VCEK Signer = 0
	// VLEK is the key of one cloud provider.
	VLEK Signer = 1

	unsigned Signer = 7
)

func (s Signer) String() string {
	if s == VLEK {
		return "VLEK"
	}
	return "VCEK"
}

func parseReport(data []byte) (*report, *problem) {
	if len(data) != ReportSize {
		return nil, fail(checkFormat, "an SNP report has %d bytes, and this has %d", ReportSize, len(data))
	}
	switch r := (*report)(data); {
	case r.version() < 2:
		return nil, fail(checkFormat, "the report has version %d, and SNP starts at 2", r.version())
	case r.signer() == unsigned:
		return nil, fail(checkSignature, "the report says that no key signed it")
	case r.algorithm() != abi.SignEcdsaP384Sha384:
		return nil, unknown(checkFormat, "signature algorithm %d is not supported, only 1 (ECDSA P-384)", r.algorithm())
	case !allZero(r.padding()):
		return nil, fail(checkFormat, "the unsigned bytes after the report's signature are not zero")
	case r.signer() > VLEK:
		return nil, unknown(checkFormat, "SIGNING_KEY %d is not supported, only 0 (VCEK) and 1 (VLEK)", uint8(r.signer()))
	default:
		return r, nil
	}
}

func (r *report) signedBy(key *ecdsa.PublicKey) bool {
	signature, err := abi.ReportToSignatureDER(r[:])
	digest := sha512.Sum384(abi.SignedComponent(r[:]))
	return err == nil && ecdsa.VerifyASN1(key, digest[:], signature)
}

func allZero(data []byte) bool { return bytes.Count(data, []byte{0}) == len(data) }

// A TCB is the security version of each firmware component. Only Turin has an FMC.
type TCB struct{ FMC, Bootloader, TEE, SNP, Microcode uint8 }

// A component is one level of a TCB.
type component struct {
	name  string
	level func(*TCB) *uint8
	// extension is the certificate extension that states it, under AMD's arc.
	extension string
	// position is its byte in a report, by the certificate's structure version; -1 if absent.
	position [2]int
}

var components = []component{
	{"fmc", func(t *TCB) *uint8 { return &t.FMC }, "3.9", [2]int{-1, 0}},
	{"bootloader", func(t *TCB) *uint8 { return &t.Bootloader }, "3.1", [2]int{0, 1}},
	{"tee", func(t *TCB) *uint8 { return &t.TEE }, "3.2", [2]int{1, 2}},
	{"snp", func(t *TCB) *uint8 { return &t.SNP }, "3.3", [2]int{6, 3}},
	{"microcode", func(t *TCB) *uint8 { return &t.Microcode }, "3.8", [2]int{7, 7}},
}

func decodeTCB(word [8]byte, layout uint8) (tcb TCB) {
	for _, c := range components {
		if at := c.position[layout]; at >= 0 {
			*c.level(&tcb) = word[at]
		}
	}
	return tcb
}

// String names the levels as a policy does, leaving out an FMC of zero.
func (t TCB) String() string {
	var levels []string
	for _, c := range components {
		if level := *c.level(&t); level > 0 || c.name != "fmc" {
			levels = append(levels, fmt.Sprintf("%s %d", c.name, level))
		}
	}
	return strings.Join(levels, ", ")
}
