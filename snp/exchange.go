package snp

import (
	"bytes"
	"slices"

	"github.com/anchord/anchord/verdict"
)

// An exchange is one verification. Opening the envelope fills in its second half,
// none of which is authentic yet.
type exchange struct {
	verifier *Verifier
	want     Expected
	out      *verdict.Report

	kind   Kind
	report []byte
	files  []File
	vtpm   *vtpm // Nil unless the report is Azure's.
	// nonce is the verifier's, or else the one that the envelope states.
	nonce []byte
	// challenge is the form of nonce that the hardware must have signed: all of
	// the TPM quote's extraData on Azure, and the start of REPORT_DATA elsewhere.
	challenge []byte
	// challengeIs says in words how challenge was made.
	challengeIs string
	// checkEnvelope, if set, holds the envelope's own statements against the authentic report.
	checkEnvelope func(*Attestation)
}

func (x *exchange) open(evidence Evidence) *problem {
	if len(evidence.Data) > MaxSize {
		return unknown(checkFormat, "the evidence is larger than the limit of %d bytes", MaxSize)
	}
	x.files = slices.Clip(evidence.Endorsements)
	c, err := readContent(evidence.Data)
	if err != nil {
		return fail(checkFormat, "%v", err)
	}
	switch x.kind = c.kind; c.kind {
	case KindReport, KindExtended:
		return x.openNative(c.binary)
	case KindHCL:
		x.challenge, x.challengeIs = x.nonce, "the nonce"
		return x.openHCL(c.binary, evidence.Quote)
	case KindCMCPAzure:
		return x.openCMCPAzure(c.json)
	case KindTrusteeAzure:
		return x.openTrustee(c.json)
	case KindTRACE:
		return x.openTRACE(c.json)
	case KindWCM:
		return x.openWCM(c.json)
	default:
		return unknown(checkFormat, "this is not an SNP report, Azure evidence, a TRACE claim or a WCM quote")
	}
}

func (x *exchange) openNative(data []byte) *problem {
	if x.nonce != nil {
		x.challenge = append(bytes.Clone(x.nonce), make([]byte, max(0, 64-len(x.nonce)))...)
		x.challengeIs = "the nonce, padded with zeros"
	}
	return x.splitExtended(data)
}

// splitExtended takes a report and the certificate table that may follow it.
func (x *exchange) splitExtended(data []byte) *problem {
	if x.report = data; len(data) > ReportSize {
		x.report, data = data[:ReportSize], data[ReportSize:]
		if _, err := tableBodies(data); err != nil {
			return fail(checkFormat, "an SNP report has %d bytes; the %d that follow: %v", ReportSize, len(data), err)
		}
		x.files = append(x.files, File{"the certificate table", data})
	}
	return nil
}

// otherProvider answers evidence that does not come from SEV-SNP.
func (x *exchange) otherProvider(platform string) *problem {
	if x.verifier.hasPolicy {
		return fail(checkProvider, "the policy demands SEV-SNP evidence, and this is from %.64q", platform)
	}
	return unknown(checkFormat, "the evidence is from %.64q, and only SEV-SNP can be verified", platform)
}

func (x *exchange) authenticate() (*Attestation, *problem) {
	r, p := parseReport(x.report)
	if p != nil {
		return nil, p
	}
	presented, p := x.verifier.parsePresented(x.files)
	if p != nil {
		return nil, p
	}
	path, p := x.verifier.authenticate(r, presented, x.want.At)
	if p != nil {
		return nil, p
	}
	leaf := path.leaf
	x.out.Pass(checkChain, "%s leads through %s to the pinned %s, all valid at %s",
		leaf.signer, path.intermediate.Subject.CommonName, path.root.Subject.CommonName, stamp(x.want.At))
	if !path.root.isAMDRoot() {
		x.out.Caveat("the pinned SNP root is not AMD's")
	}
	x.noteRevocation(path, len(presented.crls)+len(x.verifier.held.crls) > 0)
	x.out.Pass(checkSignature, "the %s signed the report", leaf.signer)
	x.out.Pass(checkCertificate, "the report claims what the %s was issued for", leaf.signer)
	return &Attestation{
		Envelope: x.kind, Azure: x.vtpm != nil, Product: path.product, Signer: leaf.signer,
		Chain:   [2][]byte{bytes.Clone(leaf.Raw), bytes.Clone(path.intermediate.Raw)},
		Version: r.version(), VMPL: r.vmpl(), GuestPolicy: r.guestPolicy(), PlatformInfo: r.platformInfo(),
		TCB: leaf.tcb, LaunchTCB: decodeTCB(r.launchTCB(), leaf.layout),
		ReportData: r.reportData(), ChipID: r.chipID(), HostData: r.hostData(), ReportID: r.id(),
		Measurement: r.measurement(), MeasurementPinned: x.verifier.policy.pins(r.measurement()),
	}, nil
}

func (x *exchange) noteRevocation(path *path, anyCRL bool) {
	why := "no CRL was given"
	if anyCRL {
		why = "no CRL given is both current and signed by " + path.root.Subject.CommonName
	}
	switch {
	case path.crl != nil:
		x.out.Pass(checkRevocation, "the root's CRL, good until %s, does not list %s", stamp(path.crl.NextUpdate), path.intermediate.Subject.CommonName)
	case x.verifier.policy.requireCRL:
		x.out.Unknown(checkRevocation, "the policy has require_crl, and %s", why)
	default:
		x.out.Skip("certificate revocation (" + why + ")")
	}
}

// checkBindings ties an authentic report to this exchange and to its envelope.
func (x *exchange) checkBindings(a *Attestation) {
	if want := x.want.ReportData; want != nil && *want != a.ReportData {
		x.out.Fail(checkNonce, "REPORT_DATA is %x, not the expected %x", a.ReportData[:], want[:])
	} else if want != nil {
		x.out.Pass(checkNonce, "REPORT_DATA is as expected")
	}
	// On Azure the paravisor chooses REPORT_DATA, so it cannot answer a challenge.
	if x.want.Nonce == nil && (x.want.ReportData == nil || a.Azure) {
		x.out.Caveat("the SNP evidence may be a replay")
		x.out.Skip("that the SNP evidence is fresh (no nonce of the verifier's was given)")
	}
	if x.kind != KindTRACE && (x.verifier.bundles.hashes != nil || x.verifier.catalogs.hashes != nil) {
		x.out.Unknown(checkApproval, "only a TRACE claim can show an approved policy bundle or tool catalog, and this is %s", x.kind)
	}
	field, signed := "REPORT_DATA", a.ReportData[:min(len(x.challenge), len(a.ReportData))]
	if a.Azure {
		if p := x.vtpm.verify(a.ReportData, x.out); p != nil {
			p.addTo(x.out)
			return
		}
		field, signed = "the quote's extraData", x.vtpm.quoted.extraData
	}
	if x.challenge != nil && !bytes.Equal(signed, x.challenge) {
		x.out.Fail(checkNonce, "%s does not hold %s: found %.64x, want %.64x", field, x.challengeIs, signed, x.challenge)
	} else if x.challenge != nil {
		x.out.Pass(checkNonce, "%s holds %s", field, x.challengeIs)
		a.Nonce = bytes.Clone(x.nonce)
	}
	if x.checkEnvelope != nil {
		x.checkEnvelope(a)
	}
}
