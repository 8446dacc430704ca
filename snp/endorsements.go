package snp

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-sev-guest/abi"
	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"

	"github.com/anchord/anchord/internal/keyfile"
)

// endorsements are the certificates and CRLs of one or more files.
type endorsements struct {
	leaves      []*leaf
	authorities []*certificate
	crls        []*crl
}

func (e *endorsements) count() int { return len(e.leaves) + len(e.authorities) + len(e.crls) }

func (e *endorsements) include(more *endorsements) {
	e.leaves = append(e.leaves, more.leaves...)
	e.authorities = append(e.authorities, more.authorities...)
	e.crls = append(e.crls, more.crls...)
}

// parseEndorsements reads a certificate table, or certificates and CRLs in PEM or DER.
func parseEndorsements(data []byte) (*endorsements, error) {
	if len(data) > MaxSize {
		return nil, fmt.Errorf("it is larger than the limit of %d bytes", MaxSize)
	}
	bodies, err := tableBodies(data)
	if errors.Is(err, errNotTable) {
		bodies = [][]byte{data}
	} else if err != nil {
		return nil, err
	}
	e := new(endorsements)
	for _, body := range bodies {
		if err := e.addPEMOrDER(body); err != nil {
			return nil, err
		}
	}
	return e, nil
}

// derStart begins every certificate and CRL of 256 bytes to 64 KiB.
const derStart = "\x30\x82"

func (e *endorsements) addPEMOrDER(data []byte) error {
	if bytes.HasPrefix(data, []byte(derStart)) {
		for rest := cryptobyte.String(data); len(bytes.TrimLeft(rest, "\x00\r\n")) > 0; {
			var der cryptobyte.String
			if !rest.ReadASN1Element(&der, asn1.SEQUENCE) {
				return errors.New("its DER is cut short or damaged")
			}
			if err := e.addDER(der); err != nil {
				return err
			}
		}
		return nil
	}
	before := e.count()
	for _, block := range keyfile.PEMBlocks(data) {
		if block.Type == "CERTIFICATE" || block.Type == "X509 CRL" {
			if err := e.addDER(block.Bytes); err != nil {
				return err
			}
		}
	}
	if e.count() == before {
		return errors.New("it holds no certificate or CRL in PEM or DER, and is not a certificate table")
	}
	return nil
}

func (e *endorsements) addDER(der []byte) error {
	der = bytes.Clone(der) // What is parsed points into it, and outlives the caller's buffer.
	id := sha256.Sum256(der)
	parsed, err := x509.ParseCertificate(der)
	if err != nil {
		list, crlErr := x509.ParseRevocationList(der)
		if crlErr != nil {
			return fmt.Errorf("it is neither a certificate (%w) nor a CRL (%w)", err, crlErr)
		}
		e.crls = append(e.crls, &crl{list, id})
		return nil
	}
	cert := &certificate{parsed, id}
	if l := asLeaf(cert); l != nil {
		e.leaves = append(e.leaves, l)
	} else {
		e.authorities = append(e.authorities, cert)
	}
	return nil
}

const (
	tableEntrySize  = 24
	maxTableEntries = 64
	crlGUID         = "92f81bc3-5811-4d3d-97ff-d19f88dc67ea"
)

var errNotTable = errors.New("not a certificate table")

func knownGUID(guid []byte) bool {
	return slices.ContainsFunc([]string{abi.VcekGUID, abi.VlekGUID, abi.AskGUID, abi.ArkGUID, crlGUID},
		func(known string) bool { return strings.ReplaceAll(known, "-", "") == hex.EncodeToString(guid) })
}

// tableBodies returns the certificates and CRLs in the table of an extended
// report. No data at all is the empty table that Linux gives when the host has none.
func tableBodies(table []byte) (bodies [][]byte, err error) {
	if len(table) == 0 {
		return nil, nil
	}
	inBounds, total := true, uint64(0)
	for i := 0; i <= maxTableEntries && (i+1)*tableEntrySize <= len(table); i++ {
		entry := table[i*tableEntrySize:][:tableEntrySize]
		if allZero(entry) && (inBounds || len(bodies) > 0) {
			return bodies, nil
		}
		start, length := uint64(binary.LittleEndian.Uint32(entry[16:])), uint64(binary.LittleEndian.Uint32(entry[20:]))
		inBounds = inBounds && start+length <= uint64(len(table))
		if !knownGUID(entry[:16]) || length == 0 {
			continue
		}
		// The total stops entries that overlap from multiplying the work.
		if total += length; max(start+length, total) > uint64(len(table)) {
			return nil, fmt.Errorf("entry %d of the certificate table does not fit in its %d bytes", i+1, len(table))
		}
		bodies = append(bodies, table[start:start+length])
	}
	if len(bodies) > 0 {
		return nil, fmt.Errorf("the certificate table does not end within %d entries", maxTableEntries)
	}
	return nil, errNotTable
}
