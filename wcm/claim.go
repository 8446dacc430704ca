package wcm

import "github.com/anchord/anchord/internal/edsig"

// Claim is the signature check that Verify makes, for callers that make many at once.
func (s *Signed) Claim() edsig.Claim {
	return edsig.Claim{Key: s.Key, Message: s.appendPreimage(make([]byte, 0, len(s.Canonical))), Signature: s.signature}
}
