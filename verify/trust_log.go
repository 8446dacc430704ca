package verify

// LogTrust is the part of the trust file about the log.
type LogTrust struct{}
