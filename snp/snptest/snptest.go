// Package snptest makes SEV-SNP evidence under a throw-away root, for tests and
// samples. Its certificates carry AMD's names and extensions, but its RSA keys
// have 2048 bits so that they are quick to make. Its functions panic on failure.
package snptest

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha512"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/binary"
	"encoding/pem"
	"math/big"
	"slices"
	"time"

	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/snp"
)

// Every certificate is valid from NotBefore to NotAfter.
var (
	NotBefore = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	NotAfter  = time.Date(2120, 1, 1, 0, 0, 0, 0, time.UTC)
)

type authority struct {
	cert *x509.Certificate
	key  *rsa.PrivateKey
}

// A PKI is a root with an ASK and an ASVK. It is safe for concurrent use.
type PKI struct {
	// Root is the ARK in PEM: the file to pin.
	Root []byte

	product       string
	ark           authority
	intermediates [2]authority // By snp.Signer.
}

// New makes a PKI for Milan, Genoa or Turin. That takes two RSA keys, so share
// one among a package's tests.
func New(product string) *PKI {
	p := &PKI{product: product}
	p.ark.key = must.Get(rsa.GenerateKey(rand.Reader, 2048))
	p.ark.cert = p.ark.issue(caTemplate("ARK-"+product, 1), p.ark.key.Public())
	p.Root = encode(p.ark.cert)
	key := must.Get(rsa.GenerateKey(rand.Reader, 2048))
	p.intermediates[snp.VCEK] = authority{p.ark.issue(caTemplate("SEV-"+product, 2), key.Public()), key}
	p.intermediates[snp.VLEK] = authority{p.ark.issue(caTemplate("SEV-VLEK-"+product, 3), key.Public()), key}
	return p
}

func template(name string, serial int64) *x509.Certificate {
	return &x509.Certificate{
		Subject:      pkix.Name{CommonName: name, Organization: []string{"anchord test PKI, not AMD"}},
		SerialNumber: big.NewInt(serial), NotBefore: NotBefore, NotAfter: NotAfter, SignatureAlgorithm: x509.SHA384WithRSAPSS,
	}
}

func caTemplate(name string, serial int64) *x509.Certificate {
	t := template(name, serial)
	t.IsCA, t.BasicConstraintsValid, t.KeyUsage = true, true, x509.KeyUsageCertSign|x509.KeyUsageCRLSign
	return t
}

// issue self-signs while the authority has no certificate.
func (a authority) issue(subject *x509.Certificate, key crypto.PublicKey) *x509.Certificate {
	if a.cert == nil {
		a.cert = subject
	}
	return must.Get(x509.ParseCertificate(must.Get(x509.CreateCertificate(rand.Reader, subject, a.cert, key, a.key))))
}

func encode(cert *x509.Certificate) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})
}

// CRL returns the root's CRL in DER, listing the intermediate of each revoked kind of signer.
func (p *PKI) CRL(nextUpdate time.Time, revoked ...snp.Signer) []byte {
	list := &x509.RevocationList{Number: big.NewInt(1), ThisUpdate: NotBefore, NextUpdate: nextUpdate, SignatureAlgorithm: x509.SHA384WithRSAPSS}
	for _, signer := range revoked {
		list.RevokedCertificateEntries = append(list.RevokedCertificateEntries,
			x509.RevocationListEntry{SerialNumber: p.intermediates[signer].cert.SerialNumber, RevocationTime: NotBefore})
	}
	return must.Get(x509.CreateRevocationList(rand.Reader, list, p.ark.cert, p.ark.key))
}

// A Chip signs reports at one TCB.
type Chip struct {
	// Chain is the leaf and then the intermediate, in PEM.
	Chain []byte

	key    *ecdsa.PrivateKey
	signer snp.Signer
	id     [64]byte
	tcb    [8]byte
}

// NewChip certifies a new key.
func (p *PKI) NewChip(signer snp.Signer, tcb snp.TCB) *Chip {
	c := &Chip{key: must.Get(ecdsa.GenerateKey(elliptic.P384(), rand.Reader)), signer: signer}
	leaf := template("SEV-"+signer.String(), 0)
	extend := func(value []byte, suffix ...int) {
		leaf.ExtraExtensions = append(leaf.ExtraExtensions, pkix.Extension{Id: append([]int{1, 3, 6, 1, 4, 1, 3704, 1}, suffix...), Value: value})
	}
	integer := func(n uint8) []byte { return must.Get(asn1.Marshal(int(n))) }
	id := c.id[:]
	if p.product == "Turin" {
		id, c.tcb = id[:8], [8]byte{tcb.FMC, tcb.Bootloader, tcb.TEE, tcb.SNP, 7: tcb.Microcode}
		extend(integer(1), 1)
		extend(integer(tcb.FMC), 3, 9)
	} else {
		c.tcb = [8]byte{tcb.Bootloader, tcb.TEE, 6: tcb.SNP, 7: tcb.Microcode}
		extend(integer(0), 1)
	}
	extend(integer(tcb.Bootloader), 3, 1)
	extend(integer(tcb.TEE), 3, 2)
	extend(integer(tcb.SNP), 3, 3)
	extend(integer(tcb.Microcode), 3, 8)
	if signer == snp.VCEK {
		must.Get(rand.Read(id))
		extend(id, 4)
	}
	issuer := p.intermediates[signer]
	c.Chain = slices.Concat(encode(issuer.issue(leaf, c.key.Public())), encode(issuer.cert))
	return c
}

// A Guest is what a report says. The zero value passes with no policy.
type Guest struct {
	ReportData   [64]byte
	Measurement  [48]byte
	PlatformInfo uint64
	// Policy is guest POLICY, less the bit that is always set.
	Policy uint64
	VMPL   uint32
}

// Report returns a signed report of version 3.
func (c *Chip) Report(g Guest) []byte {
	r := make([]byte, snp.ReportSize)
	r[0x000], r[0x034], r[0x048] = 3, 1, byte(c.signer)<<2
	binary.LittleEndian.PutUint64(r[0x008:], g.Policy|1<<17)
	binary.LittleEndian.PutUint32(r[0x030:], g.VMPL)
	binary.LittleEndian.PutUint64(r[0x040:], g.PlatformInfo)
	copy(r[0x050:], g.ReportData[:])
	copy(r[0x090:], g.Measurement[:])
	copy(r[0x1A0:], c.id[:])
	for _, offset := range []int{0x038, 0x180, 0x1E0, 0x1F0} { // Current, reported, committed, launch.
		copy(r[offset:], c.tcb[:])
	}
	c.Sign(r)
	return r
}

// Sign signs a report in place, as after a test has edited it.
func (c *Chip) Sign(report []byte) {
	digest := sha512.Sum384(report[:0x2A0])
	var signature struct{ R, S *big.Int }
	must.Get(asn1.Unmarshal(must.Get(ecdsa.SignASN1(rand.Reader, c.key, digest[:])), &signature))
	slices.Reverse(signature.R.FillBytes(report[0x2A0:0x2E8]))
	slices.Reverse(signature.S.FillBytes(report[0x2E8:0x330]))
}
