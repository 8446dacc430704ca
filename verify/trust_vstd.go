package verify

// VSTDTrust is the part of the trust file about VSTD-3 evidence.
type VSTDTrust struct{}
