// Package vstd reads and judges VSTD-3 evidence: receipts, continuity records
// and anchor files. It does no I/O and reads no clock.
//
// A device keeps one hash chain of events for each epoch, from a boot or reset
// to the next. Each link is a rolling root, which the device signs with an HMAC:
//
//	genesis(epoch 0) <- event <- event <- epoch root
//	                                          ^ anchored by an outside provider
//	genesis(epoch 1, epoch root, anchor id) <- event <- ...
//
// A [Record] is those chains. A [Receipt] wraps the records of any number of
// devices with identities, attestations, executions and claims.
//
// Start at [Parse], then [Verifier.Verify]. The rules are numbered: C1 to C14
// for records, R1 to R15 for receipts, and the stricter S1 to S9, which VSTD's
// threat model implies and its reference verifier lacks. docs/vstd.md lists them.
// To anchor evidence in an anchord log, sign its [Evidence.Roots].
package vstd
