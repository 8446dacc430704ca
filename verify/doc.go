// Package verify gives verdicts on evidence, alone or held against an anchord
// log. It is the Go form of the anchor-verify command.
//
// A check returns a [verdict.Report]. Bad evidence is a FAIL and missing evidence
// an UNKNOWN; an error means that the verifier's own input or setup is wrong.
package verify
