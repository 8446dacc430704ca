package snp

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/sha256"
	"crypto/x509"
	"strings"

	"golang.org/x/crypto/cryptobyte"
)

const amdArc = "1.3.6.1.4.1.3704.1."

// A certificate is parsed, not verified.
type certificate struct {
	*x509.Certificate
	id [sha256.Size]byte
}

// A leaf is a VCEK or VLEK certificate, with what AMD's extensions say.
type leaf struct {
	*certificate
	key    *ecdsa.PublicKey
	signer Signer
	layout uint8
	tcb    TCB
	chipID [64]byte
	// unreadable is set if the extensions cannot be understood.
	unreadable *problem
}

// asLeaf returns nil for any other kind of certificate.
func asLeaf(cert *certificate) *leaf {
	key, ok := cert.PublicKey.(*ecdsa.PublicKey)
	if !ok || key.Curve != elliptic.P384() {
		return nil
	}
	for _, signer := range []Signer{VCEK, VLEK} {
		if cert.Subject.CommonName == "SEV-"+signer.String() {
			l := &leaf{certificate: cert, key: key, signer: signer}
			l.unreadable = l.readExtensions()
			return l
		}
	}
	return nil
}

func (l *leaf) readExtensions() *problem {
	values := map[string]cryptobyte.String{}
	for _, extension := range l.Extensions {
		if suffix, ok := strings.CutPrefix(extension.Id.String(), amdArc); ok {
			values[suffix] = extension.Value
		}
	}
	integer := func(suffix string, into *uint8) bool {
		der := values[suffix]
		return der.ReadASN1Integer(into) && der.Empty()
	}
	if !integer("1", &l.layout) || l.layout > 1 {
		return unknown(checkFormat, "the %s's structure version is not 0 or 1, so its TCB cannot be read", l.signer)
	}
	for _, c := range components {
		if c.position[l.layout] >= 0 && !integer(c.extension, c.level(&l.tcb)) {
			return fail(checkCertificate, "the %s states no %s level", l.signer, c.name)
		}
	}
	hardwareID := values["4"] // Bare bytes, with no DER around them.
	if l.signer == VCEK && (len(hardwareID) == 0 || len(hardwareID) > len(l.chipID)) {
		return fail(checkCertificate, "the VCEK names no chip")
	}
	copy(l.chipID[:], hardwareID)
	return nil
}

// binds checks that the report claims what its key was certified for. Otherwise
// a key taken from old firmware could sign reports that claim new firmware.
func (l *leaf) binds(r *report) *problem {
	if l.unreadable != nil {
		return l.unreadable
	}
	if l.signer != r.signer() {
		return fail(checkCertificate, "the report says that a %s signed it, but the certificate is a %s", r.signer(), l.signer)
	}
	if claimed := decodeTCB(r.reportedTCB(), l.layout); claimed != l.tcb {
		return fail(checkCertificate, "the report claims TCB %s, but the %s is for %s", claimed, l.signer, l.tcb)
	}
	if chip := r.chipID(); l.signer == VCEK && chip != l.chipID && !allZero(chip[:]) {
		return fail(checkCertificate, "the report names another chip than the VCEK does")
	}
	return nil
}

// product is the processor line that the leaf's issuer serves, and whether that
// issuer is one that may certify this kind of leaf.
func (l *leaf) product() (name string, rightIssuer bool) {
	if name, ok := strings.CutPrefix(l.Issuer.CommonName, "SEV-VLEK-"); ok {
		return name, l.signer == VLEK
	}
	name, ok := strings.CutPrefix(l.Issuer.CommonName, "SEV-")
	return name, ok && l.signer == VCEK
}

// A crl is parsed, not verified.
type crl struct {
	*x509.RevocationList
	id [sha256.Size]byte
}
