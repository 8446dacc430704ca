// Package wcm reads and signs the evidence of the Weight Custody Manifest (WCM)
// SDK 0.33.1: runtime records, memory sweeps and renewal decisions. It does no
// I/O and reads no clock.
//
// Parsing checks shape only. Verify checks an object against the key that it
// carries, which proves nothing until that key is found to be a trusted one.
// Package verify gives verdicts; to write evidence, start at [LeaseWriter].
package wcm
