package wcm

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/anchord/anchord/internal/canon"
	"github.com/anchord/anchord/internal/edsig"
)

const (
	algorithm       = "Ed25519"
	keyMember       = "public_key_b64url"
	signatureMember = "signature_b64url"
	digestPrefix    = "sha256:"
)

// Digest writes a SHA-256 sum as WCM does: "sha256:" and lower-case hex.
func Digest(sum [sha256.Size]byte) string { return digestPrefix + hex.EncodeToString(sum[:]) }

// Signed is what every signed object has.
type Signed struct {
	// Key is the signer that the object names.
	Key edsig.PublicKey
	// Canonical is the object's canonical JSON, with the signature.
	Canonical []byte
	// Hash is the SHA-256 of Canonical, and the same however a file spells the object.
	Hash [sha256.Size]byte

	signature edsig.Signature
}

// Verify checks the signature under the object's own key, and nothing else.
func (s *Signed) Verify() error { return new(s.Claim()).Verify() }

// Claim is what Verify checks, for callers that check many signatures at once.
func (s *Signed) Claim() edsig.Claim {
	// The signature is cut out of the canonical bytes. Only a string can follow
	// that member, and a string holds no bare quote, so the last match is it.
	const opening = `,"` + signatureMember + `":"`
	const length = len(opening) + 86 + len(`"`)
	for start := len(s.Canonical) - length; start >= 0; start-- {
		if s.Canonical[start] == ',' && string(s.Canonical[start:][:len(opening)]) == opening {
			return edsig.Claim{Key: s.Key, Message: s.Canonical[:start], Tail: s.Canonical[start+length:], Signature: s.signature}
		}
	}
	return edsig.Claim{} // Not made by a parser. The zero key has small order, so this fails.
}

// A reader takes typed members from an object and keeps the first error.
type reader struct {
	object canon.Value
	err    error
}

// read refuses an object with a member that is not among names.
func read(object canon.Value, names []string) reader {
	r := reader{object: object}
	if object.Kind != canon.Object {
		r.err = fmt.Errorf("found %s, want an object", object.Kind)
	}
	for i := range object.Items {
		if name := object.Items[i].Name; r.err == nil && !slices.Contains(names, name) {
			r.err = fmt.Errorf("unknown member %.64q", name)
		}
	}
	return r
}

func (r *reader) check(name string, err error) {
	if r.err == nil && err != nil {
		r.err = fmt.Errorf("%s: %w", name, err)
	}
}

func (r *reader) has(name string) bool { return r.object.Get(name).Kind > canon.Null }

func (r *reader) member(name string, want canon.Kind) *canon.Value {
	member := r.object.Member(name)
	if r.err == nil && member.Kind != want {
		r.err = fmt.Errorf("%s is %s, want %s", name, member.Kind, want)
	}
	return member
}

func (r *reader) text(name string) string { return r.member(name, canon.String).Text }

func (r *reader) flag(name string) bool { return r.member(name, canon.Bool).Text == "true" }

func (r *reader) constant(name, want string) {
	if text := r.text(name); text != want {
		r.check(name, fmt.Errorf("found %.64q, want %q", text, want))
	}
}

func (r *reader) count(name string) uint64 {
	n, ok := r.member(name, canon.Number).Uint()
	if !ok {
		r.check(name, errors.New("not an integer from 0 to 2^64-1"))
	}
	return n
}

func (r *reader) time(name string) time.Time {
	at, err := ParseTime(r.text(name))
	r.check(name, err)
	return at
}

// signed reads the key and signature, and canonicalises the object. It comes last.
func (r *reader) signed(s *Signed) (err error) {
	s.Key, err = edsig.ParsePublicKey(r.text(keyMember))
	r.check(keyMember, err)
	s.signature, err = edsig.ParseSignature(r.text(signatureMember))
	r.check(signatureMember, err)
	if r.err != nil {
		return r.err
	}
	s.Canonical, err = canon.WCM.Append(make([]byte, 0, 704), r.object)
	s.Hash = sha256.Sum256(s.Canonical)
	return err
}

// withDefaults fills in the members that an object lacks, as the SDK's data models do.
func withDefaults(object canon.Value, defaults ...canon.Value) canon.Value {
	for _, member := range defaults {
		if object.Kind == canon.Object && object.Get(member.Name).Kind == canon.Absent {
			object = object.With(member.Name, member)
		}
	}
	return object
}
