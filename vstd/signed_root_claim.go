package vstd

import (
	"github.com/anchord/anchord/internal/canon"
	"github.com/anchord/anchord/internal/edsig"
)

// Claim is the signature check that Verify makes, for callers that make many at once.
func (r *SignedRoot) Claim() edsig.Claim {
	message, err := canon.VSTD.Append(make([]byte, 0, len(r.Canonical)), canon.NewObject(r.members()...))
	if err != nil {
		return edsig.Claim{} // The zero key has small order, so this fails.
	}
	return edsig.Claim{Key: r.Key, Message: message, Signature: r.signature}
}
