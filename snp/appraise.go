package snp

import (
	"fmt"
	"slices"
	"strings"

	"github.com/anchord/anchord/verdict"
)

const (
	// recognizedPlatformBits are those that cMCP names. Bit 6 counts only in a
	// policy that names it, so that a cMCP policy means the same here.
	recognizedPlatformBits = 0xBF
	guestDebugBit          = 1 << 19
)

// appraise holds an authentic report against every setting, not stopping at the first unmet one.
func (p *Policy) appraise(a *Attestation, out *verdict.Report) {
	p.appraisePlatform(a.PlatformInfo, out)
	p.appraiseGuest(a.GuestPolicy, out)
	if p.minTCB == nil {
		out.Skip("that the firmware is up to date (the SNP policy has no min_tcb)")
	}
	appraiseTCB("min_tcb", p.minTCB, a.Product, a.TCB, out)
	appraiseTCB("min_launch_tcb", p.minLaunchTCB, a.Product, a.LaunchTCB, out)
	p.appraiseMeasurement(a, out)
	if a.Azure && a.VMPL != 0 {
		out.Fail(checkVMPL, "the report was requested at VMPL %d, and Azure's paravisor runs at 0", a.VMPL)
	}
	if p.vmpl != nil && a.VMPL != uint32(*p.vmpl) {
		out.Fail(checkVMPL, "the report was requested at VMPL %d, and the policy's vmpl is %d", a.VMPL, *p.vmpl)
	} else if p.vmpl != nil {
		out.Pass(checkVMPL, "the report was requested at VMPL %d", a.VMPL)
	}
}

func (r bitRule) unmet(word uint64, names bitNames) (unmet []string) {
	if missing := r.require &^ word; missing != 0 {
		unmet = append(unmet, "required but clear: "+names.list(missing))
	}
	if present := r.forbid & word; present != 0 {
		unmet = append(unmet, "forbidden but set: "+names.list(present))
	}
	return unmet
}

func (p *Policy) appraisePlatform(word uint64, out *verdict.Report) {
	if p.platform == (bitRule{}) && !p.rejectUnrecognized {
		out.Skip("the host's platform state (the SNP policy has no require or forbid)")
		return
	}
	unmet := p.platform.unmet(word, platformBits)
	if extra := word &^ (recognizedPlatformBits | p.platform.require | p.platform.forbid); p.rejectUnrecognized && extra != 0 {
		unmet = append(unmet, fmt.Sprintf("reject_unrecognized_bits: %s is set", describe(extra, platformBits)))
	}
	if len(unmet) > 0 {
		out.Fail(checkPlatform, "PLATFORM_INFO %#x does not meet the policy: %s", word, strings.Join(unmet, "; "))
	} else {
		out.Pass(checkPlatform, "PLATFORM_INFO %#x meets the policy", word)
	}
}

func describe(word uint64, names bitNames) string {
	if list := names.list(word); list != "" {
		return fmt.Sprintf("%#x (%s)", word, list)
	}
	return fmt.Sprintf("%#x", word)
}

func (p *Policy) appraiseGuest(word uint64, out *verdict.Report) {
	unmet, debug := p.guest.unmet(word, guestBits), word&guestDebugBit != 0
	if debug && !p.allowDebug {
		unmet = append(unmet, "the host may debug the guest and read its memory, and allow_debug is not set")
	}
	switch {
	case len(unmet) > 0:
		out.Fail(checkGuest, "guest POLICY %#x does not meet the policy: %s", word, strings.Join(unmet, "; "))
	case debug:
		out.Pass(checkGuest, "guest POLICY %#x allows debugging, which allow_debug accepts", word)
		out.Caveat("the host can read this debug guest")
	default:
		out.Pass(checkGuest, "guest POLICY %#x is acceptable, and forbids debugging", word)
	}
}

func appraiseTCB(setting string, byProduct map[string]TCB, product string, tcb TCB, out *verdict.Report) {
	if byProduct == nil {
		return
	}
	floor, stated := byProduct[product]
	if !stated {
		out.Unknown(checkTCB, "%s has no entry for %s, and levels do not compare across products", setting, product)
		return
	}
	var low []string
	for _, c := range components {
		if have, want := *c.level(&tcb), *c.level(&floor); have < want {
			low = append(low, fmt.Sprintf("%s is %d, below %d", c.name, have, want))
		}
	}
	if len(low) > 0 {
		out.Fail(checkTCB, "the firmware does not meet %s for %s: %s", setting, product, strings.Join(low, "; "))
	} else {
		out.Pass(checkTCB, "the firmware meets %s for %s", setting, product)
	}
}

func (p *Policy) pins(measurement [48]byte) bool { return slices.Contains(p.measurements, measurement) }

func (p *Policy) appraiseMeasurement(a *Attestation, out *verdict.Report) {
	switch {
	case a.MeasurementPinned:
		out.Pass(checkMeasurement, "MEASUREMENT is one of the policy's measurements")
	case p.measurements != nil:
		out.Fail(checkMeasurement, "MEASUREMENT %x is not among the policy's measurements", a.Measurement[:])
	case a.Azure:
		out.Caveat("any SNP guest could imitate this vTPM")
		out.Skip("that the vTPM is Azure's (the SNP policy has no measurements)")
	default:
		out.Caveat("the guest's software was not checked")
		out.Skip("which software the guest runs (the SNP policy has no measurements)")
	}
	if a.Azure {
		out.Skip("the age of the SNP report: Azure may reuse one that is much older than the quote")
	}
}
