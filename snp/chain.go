package snp

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"crypto/x509"
	"slices"
	"time"
)

// A path leads from a report's key to a pinned root.
type path struct {
	product      string
	leaf         *leaf
	intermediate *certificate
	root         *certificate
	// crl is a current CRL of the root, which does not list the intermediate; or nil.
	crl *crl
}

// authenticate finds a path whose leaf signed the report and belongs to it.
func (v *Verifier) authenticate(r *report, presented *endorsements, at time.Time) (*path, *problem) {
	if len(v.roots) == 0 {
		return nil, unknown(checkRoot, "no root is pinned, so nothing is trusted: pin AMD's with --root amd, or a self-signed ARK with --root FILE")
	}
	crls := slices.Concat(presented.crls, v.held.crls)
	var first *problem
	for _, l := range v.candidates(r, presented) {
		paths, p := v.paths(l, presented)
		first = cmp.Or(first, p)
		for _, path := range paths {
			if p = v.checkPath(path, r, crls, at); p == nil {
				return path, nil
			}
			first = cmp.Or(first, p)
		}
	}
	if first == nil {
		first = unknown(checkEvidence, "the report's %s certificate is missing, and none is ever fetched: give it with --cert", r.signer())
	}
	return nil, first
}

// candidates are the leaves that were issued for the report's chip and TCB. If
// there is none, the leaves that came with the evidence show what is wrong; the
// verifier's own may be for any number of other chips, and show nothing.
func (v *Verifier) candidates(r *report, presented *endorsements) (leaves []*leaf) {
	chip := r.chipID()
	for _, l := range slices.Concat(presented.leaves, v.held.leaves) {
		otherChip := l.signer == VCEK && l.chipID != chip && !allZero(chip[:]) // Spares binds its message.
		if !otherChip && l.binds(r) == nil {
			leaves = append(leaves, l)
		}
	}
	if leaves == nil {
		return presented.leaves
	}
	return leaves
}

// paths returns every chain of valid signatures from a leaf to a pinned root.
func (v *Verifier) paths(l *leaf, presented *endorsements) (paths []*path, p *problem) {
	product, rightIssuer := l.product()
	if !rightIssuer {
		return nil, fail(checkChain, "%.64q cannot issue a %s", l.Issuer.CommonName, l.signer)
	}
	intermediates := slices.DeleteFunc(slices.Concat(presented.authorities, v.held.authorities),
		func(c *certificate) bool { return !bytes.Equal(c.RawSubject, l.RawIssuer) })
	pinned := false
	for _, root := range v.roots {
		if root.Subject.CommonName != "ARK-"+product || !v.issued(root, root) {
			continue
		}
		pinned = true
		for _, intermediate := range intermediates {
			known := slices.ContainsFunc(paths, func(p *path) bool { return p.root.id == root.id && p.intermediate.id == intermediate.id })
			if !known && v.issued(root, intermediate) && v.issued(intermediate, l.certificate) {
				paths = append(paths, &path{product: product, leaf: l, intermediate: intermediate, root: root})
			}
		}
	}
	switch {
	case !pinned:
		return nil, fail(checkChain, "the %s is for %.64q, and no root for that product is pinned", l.signer, product)
	case len(intermediates) == 0:
		return nil, unknown(checkEvidence, "the intermediate certificate %s is missing: give it with --cert", l.Issuer.CommonName)
	case len(paths) == 0:
		return nil, fail(checkChain, "the %s's signatures do not lead to the pinned ARK-%s", l.signer, product)
	}
	return paths, nil
}

// A link is an issuer and something that it may have signed, by their hashes.
type link struct{ issuer, subject [sha256.Size]byte }

// signed remembers the answer, which depends on nothing but the two's bytes.
func (v *Verifier) signed(l link, check func() error) bool {
	valid, known := v.links.Get(l)
	if !known {
		valid = check() == nil
		v.links.Add(l, valid)
	}
	return valid
}

func (v *Verifier) issued(issuer, subject *certificate) bool {
	return bytes.Equal(issuer.RawSubject, subject.RawIssuer) && subject.SignatureAlgorithm == x509.SHA384WithRSAPSS &&
		v.signed(link{issuer.id, subject.id}, func() error { return subject.CheckSignatureFrom(issuer.Certificate) })
}

// checkPath runs the checks that are never cached.
func (v *Verifier) checkPath(path *path, r *report, crls []*crl, at time.Time) *problem {
	for _, cert := range []*certificate{path.leaf.certificate, path.intermediate, path.root} {
		if at.Before(cert.NotBefore) || at.After(cert.NotAfter) {
			return fail(checkValidity, "the certificate %s is valid from %s to %s, not at %s",
				cert.Subject.CommonName, stamp(cert.NotBefore), stamp(cert.NotAfter), stamp(at))
		}
	}
	for _, list := range crls {
		if !v.signed(link{path.root.id, list.id}, func() error { return list.CheckSignatureFrom(path.root.Certificate) }) {
			continue
		}
		for _, entry := range list.RevokedCertificateEntries {
			if entry.SerialNumber.Cmp(path.intermediate.SerialNumber) == 0 {
				return fail(checkRevocation, "the root has revoked %s (serial %#x)", path.intermediate.Subject.CommonName, entry.SerialNumber)
			}
		}
		if at.Before(list.NextUpdate) {
			path.crl = list
		}
	}
	if !r.signedBy(path.leaf.key) {
		return fail(checkSignature, "the %s did not sign this report: the report was changed, or the certificate is for another chip or TCB", path.leaf.signer)
	}
	return path.leaf.binds(r)
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
