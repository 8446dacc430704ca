package snp

import (
	"fmt"

	"github.com/anchord/anchord/verdict"
)

// The names of the checks, which docs/snp.md lists.
const (
	checkFormat         = "format"
	checkEvidence       = "evidence"
	checkProvider       = "provider"
	checkClaimSignature = "claim signature"
	checkKeyBinding     = "key binding"
	checkAuditBinding   = "audit binding"
	checkClaimAge       = "claim age"
	checkRoot           = "root"
	checkChain          = "chain"
	checkValidity       = "validity"
	checkRevocation     = "revocation"
	checkSignature      = "signature"
	checkCertificate    = "certificate binding"
	checkRuntimeData    = "runtime data"
	checkQuote          = "quote"
	checkNonce          = "nonce"
	checkPlatform       = "platform policy"
	checkGuest          = "guest policy"
	checkTCB            = "tcb"
	checkMeasurement    = "measurement"
	checkVMPL           = "vmpl"
	checkApproval       = "approval"
)

// A problem is a check that did not pass, and so ends the step that ran it.
type problem verdict.Check

func fail(check, format string, args ...any) *problem {
	return &problem{Name: check, Verdict: verdict.Fail, Detail: fmt.Sprintf(format, args...)}
}

func unknown(check, format string, args ...any) *problem {
	return &problem{Name: check, Verdict: verdict.Unknown, Detail: fmt.Sprintf(format, args...)}
}

func (p *problem) addTo(out *verdict.Report) { out.Checks = append(out.Checks, verdict.Check(*p)) }
