package vstd

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/anchord/anchord/internal/canon"
	"github.com/anchord/anchord/internal/edsig"
)

const (
	signedRootKind  = "anchord-vstd3-root/v1"
	signatureMember = "signature_b64url"
)

// A SignedRoot is what the log takes in place of a VSTD event: a root, signed
// with the submitter's own Ed25519 key, since no third party can check an HMAC.
type SignedRoot struct {
	Namespace       string
	Device          string
	Epoch, Sequence uint64
	RollingRoot     [32]byte
	Key             edsig.PublicKey
	// Canonical is the whole object in VSTD's canonical JSON, signature included.
	Canonical []byte

	signature edsig.Signature
}

// IsSignedRoot reports whether v presents itself as a signed root of any version.
func IsSignedRoot(v canon.Value) bool {
	return strings.HasPrefix(v.Get("kind").Text, "anchord-vstd3-root/")
}

// ParseSignedRoot checks the form of a signed root, and not its signature.
func ParseSignedRoot(v canon.Value) (*SignedRoot, error) {
	if kind := v.Get("kind"); kind.Kind != canon.String || kind.Text != signedRootKind {
		return nil, fmt.Errorf("kind is %.64q, and this version reads only %q", kind.Text, signedRootKind)
	}
	var problem error
	text := func(name string) string {
		member := v.Get(name)
		if member.Kind != canon.String && problem == nil {
			problem = fmt.Errorf("%s is %s, not a string", name, member.Kind)
		}
		return member.Text
	}
	number := func(name string) uint64 {
		n, ok := v.Get(name).Uint()
		if !ok && problem == nil {
			problem = fmt.Errorf("%s is not an integer from 0 to 2^64-1", name)
		}
		return n
	}
	root := &SignedRoot{Namespace: text("namespace"), Device: text("device_identity_id"), Epoch: number("epoch"), Sequence: number("sequence")}
	digest, key, signature := text("rolling_root"), text("public_key_b64url"), text(signatureMember)
	if problem != nil {
		return nil, problem
	}
	var ok bool
	var err error
	if root.RollingRoot, ok = parseDigest(digest); !ok {
		return nil, errors.New("rolling_root is not 64 lower-case hex digits")
	}
	if root.Key, err = edsig.ParsePublicKey(key); err != nil {
		return nil, fmt.Errorf("public_key_b64url is %w", err)
	}
	if root.signature, err = edsig.ParseSignature(signature); err != nil {
		return nil, fmt.Errorf("%s is %w", signatureMember, err)
	}
	if known := root.members(); len(v.Items) != len(known)+1 {
		for _, member := range v.Items {
			if member.Name != signatureMember && !slices.ContainsFunc(known, func(k canon.Value) bool { return k.Name == member.Name }) {
				return nil, fmt.Errorf("unknown member %.64q", member.Name)
			}
		}
	}
	root.Canonical, err = canon.VSTD.Append(make([]byte, 0, 448), v)
	return root, err
}

// members are what the signature covers, in canonical order.
func (r *SignedRoot) members() []canon.Value {
	return []canon.Value{
		canon.NewString(r.Device).Named("device_identity_id"),
		canon.NewUint(r.Epoch).Named("epoch"),
		canon.NewString(signedRootKind).Named("kind"),
		canon.NewString(r.Namespace).Named("namespace"),
		canon.NewString(r.Key.String()).Named("public_key_b64url"),
		canon.NewString(Digest(r.RollingRoot).String()).Named("rolling_root"),
		canon.NewUint(r.Sequence).Named("sequence"),
	}
}

// Verify checks that Key signed the root's members as they now stand. Whether
// to trust that key is the caller's decision.
func (r *SignedRoot) Verify() error { return new(r.Claim()).Verify() }

// Claim is what Verify checks, for callers that check many signatures at once.
func (r *SignedRoot) Claim() edsig.Claim {
	message, err := canon.VSTD.Append(make([]byte, 0, len(r.Canonical)), canon.NewObject(r.members()...))
	if err != nil {
		return edsig.Claim{} // The zero key has small order, so this fails.
	}
	return edsig.Claim{Key: r.Key, Message: message, Signature: r.signature}
}

// A Root says that a device's history had a rolling root at a position.
type Root struct {
	Device          string
	Epoch, Sequence uint64
	RollingRoot     Digest
}

// Sign signs the root for submission. It fails only on text that is not UTF-8.
func (r Root) Sign(key ed25519.PrivateKey, namespace string) (*SignedRoot, error) {
	signed := &SignedRoot{
		Namespace: namespace, Device: r.Device, Epoch: r.Epoch, Sequence: r.Sequence,
		RollingRoot: r.RollingRoot, Key: edsig.Public(key),
	}
	object := canon.NewObject(signed.members()...)
	message, err := canon.VSTD.Append(nil, object)
	if err != nil {
		return nil, err
	}
	signed.signature = edsig.Sign(key, message)
	signed.Canonical, err = canon.VSTD.Append(nil, object.With(signatureMember, canon.NewString(signed.signature.String())))
	return signed, err
}
