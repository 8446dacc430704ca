package verify

// SNPTrust is the part of the trust file about SEV-SNP evidence.
type SNPTrust struct{}
