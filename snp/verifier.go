package snp

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/anchord/anchord/verdict"
)

const (
	// MaxSize is the most bytes that evidence, or a file of certificates, may have.
	MaxSize = 4 << 20
	// MaxEndorsements is the most certificates and CRLs that may come with one report.
	MaxEndorsements = 128

	cachedFiles    = 1024
	cachedFileSize = 32 << 10
	cachedLinks    = 4096
)

// A File is some bytes, and what to call them in a message.
type File struct {
	Name string
	Data []byte
}

// Config is what a verifier trusts and demands.
type Config struct {
	// Roots hold the pinned ARKs, which are their self-signed certificates. Their
	// other content counts as Endorsements. With no root, nothing passes.
	Roots []File
	// Endorsements are certificates, certificate tables and CRLs to keep at hand
	// for every report. None of them is trusted for being here.
	Endorsements []File
	// Policy may be nil.
	Policy *Policy
	// ApprovedBundles and ApprovedCatalogs, unless nil, demand a TRACE claim whose
	// policy bundle and tool catalog have one of these hashes, such as "sha256:<hex>".
	ApprovedBundles, ApprovedCatalogs []string
}

// Evidence is what a prover presents.
type Evidence struct {
	// Data is a report in any envelope for which [Kind.IsEvidence] holds.
	Data []byte
	// Endorsements are certificates, certificate tables and CRLs, in any order.
	Endorsements []File
	// Quote is the TPM quote that goes with a bare HCL report.
	Quote *Quote
}

// Expected is what the verifier knows about one exchange.
type Expected struct {
	// At is the time as of which certificates, CRLs and claims are judged. It is required.
	At time.Time
	// ReportData, unless nil, is all of REPORT_DATA.
	ReportData *[64]byte
	// Nonce, unless nil, is the verifier's challenge, before whatever hashing or
	// padding the envelope applies.
	Nonce []byte
}

// An Attestation is what a chip under a pinned root has signed. That makes it
// authentic, not acceptable: act on it only if the verdict is PASS.
type Attestation struct {
	// Envelope is the form in which the report came.
	Envelope Kind
	// Azure says that ReportData and Measurement are the paravisor's, not the workload's.
	Azure bool
	// Product is Milan, Genoa or Turin, as the certificate chain says.
	Product string
	Signer  Signer
	// Chain is the leaf and then the intermediate, in DER.
	Chain [2][]byte

	Version, VMPL             uint32
	GuestPolicy, PlatformInfo uint64
	TCB, LaunchTCB            TCB
	ReportData, ChipID        [64]byte
	HostData                  [32]byte
	// ReportID is drawn by the firmware for each guest that it launches.
	ReportID    [32]byte
	Measurement [48]byte
	// MeasurementPinned says that the policy lists Measurement.
	MeasurementPinned bool

	// Nonce is the challenge that the hardware is proved to have answered, or nil.
	// It is Expected.Nonce or, without one, the nonce that a WCM quote or a TRACE claim states.
	Nonce []byte
	// TransportKey is the key that a WCM quote is proved to bind to Nonce, or nil.
	TransportKey []byte
	// ServingImage is a WCM quote's serving_image_measurement, once proved.
	ServingImage string
}

// A Verifier checks reports under one [Config]. It remembers a bounded number of
// certificates and their signatures, so keep it for further reports; dates and
// CRLs are checked every time. It is safe for concurrent use.
type Verifier struct {
	roots             []*certificate
	held              endorsements
	policy            Policy
	hasPolicy         bool
	bundles, catalogs approved

	files *lru.Cache[[sha256.Size]byte, *endorsements]
	links *lru.Cache[link, bool]
}

// NewVerifier copies what it needs from config.
func NewVerifier(config Config) (v *Verifier, err error) {
	v = &Verifier{hasPolicy: config.Policy != nil}
	if v.hasPolicy {
		v.policy = *config.Policy
	}
	if v.bundles, err = parseApproved("policy bundle", config.ApprovedBundles); err != nil {
		return nil, err
	}
	if v.catalogs, err = parseApproved("tool catalog", config.ApprovedCatalogs); err != nil {
		return nil, err
	}
	if err := v.hold(config.Roots); err != nil {
		return nil, err
	}
	for _, cert := range v.held.authorities {
		if bytes.Equal(cert.RawSubject, cert.RawIssuer) {
			v.roots = append(v.roots, cert)
		}
	}
	if err := v.hold(config.Endorsements); err != nil {
		return nil, err
	}
	// These fail only for a size below one.
	v.files, _ = lru.New[[sha256.Size]byte, *endorsements](cachedFiles)
	v.links, _ = lru.New[link, bool](cachedLinks)
	return v, nil
}

func (v *Verifier) hold(files []File) error {
	for _, file := range files {
		parsed, err := parseEndorsements(file.Data)
		if err != nil {
			return fmt.Errorf("%s: %w", file.Name, err)
		}
		v.held.include(parsed)
	}
	return nil
}

// Verify gives the verdict on one report. The Attestation is nil unless the chain,
// the report's signature and the certificate's binding to the report all hold.
// Bad evidence is a verdict; an error means that the arguments make no sense.
func (v *Verifier) Verify(evidence Evidence, want Expected) (*verdict.Report, *Attestation, error) {
	if want.At.IsZero() {
		return nil, nil, errors.New("no verification time is given")
	}
	if want.Nonce != nil && len(want.Nonce) == 0 {
		return nil, nil, errors.New("the expected nonce is empty")
	}
	x := &exchange{verifier: v, want: want, out: new(verdict.Report), nonce: want.Nonce}
	p := x.open(evidence)
	if evidence.Quote != nil && x.kind != KindHCL && p == nil {
		return nil, nil, fmt.Errorf("a separate TPM quote goes only with an Azure HCL report, and this is %s", x.kind)
	}
	var attestation *Attestation
	if p == nil {
		attestation, p = x.authenticate()
	}
	if p != nil {
		p.addTo(x.out)
		return x.out, nil, nil
	}
	x.checkBindings(attestation)
	v.policy.appraise(attestation, x.out)
	attestation.describe(x.out)
	return x.out, attestation, nil
}

// parsePresented reads the files that came with a report.
func (v *Verifier) parsePresented(files []File) (*endorsements, *problem) {
	all := new(endorsements)
	for _, file := range files {
		id := sha256.Sum256(file.Data)
		parsed, known := v.files.Get(id)
		if !known {
			var err error
			if parsed, err = parseEndorsements(file.Data); err != nil {
				return nil, fail(checkFormat, "%s: %v", cmp.Or(file.Name, "a certificate file"), err)
			}
			if len(file.Data) <= cachedFileSize {
				v.files.Add(id, parsed)
			}
		}
		if all.include(parsed); all.count() > MaxEndorsements {
			return nil, unknown(checkFormat, "more than %d certificates and CRLs came with the report", MaxEndorsements)
		}
	}
	return all, nil
}

func (a *Attestation) describe(out *verdict.Report) {
	out.Claim = "an SEV-SNP guest on " + a.Product + " made this report"
	out.Note("envelope", "%s, report version %d, VMPL %d", a.Envelope, a.Version, a.VMPL)
	out.Note("platform_info", "%#x", a.PlatformInfo)
	out.Note("platform state", "%s", cmp.Or(platformBits.list(a.PlatformInfo), "no named bit is set"))
	out.Note("tcb", "%s", a.TCB)
	out.Note("measurement", "%x", a.Measurement[:])
	out.Note("report_data", "%x", a.ReportData[:])
}
