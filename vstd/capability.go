package vstd

import "slices"

// A Capability is something that evidence can demonstrate.
type Capability string

// capabilityNames is in the order of the bits below.
var capabilityNames = []string{
	"SELF_REPORTED", "HOST_OBSERVED", "EXECUTION_OBSERVED",
	"DEVICE_IDENTITY_ATTESTED", "FIRMWARE_ATTESTED", "EXECUTION_ATTESTED", "CONTINUITY_ATTESTED", "COMPLETE_MEDIATION_ATTESTED",
	"SOFTWARE_SIGNED", "PROVIDER_ATTESTED", "EXECUTION_ACCOUNTING_EVIDENCED", "FLEET_BOUNDARY_ATTESTED",
}

func (c Capability) check() error { return oneOf(c, capabilityNames...) }

// capabilities is a set of them.
type capabilities uint16

const (
	selfReported capabilities = 1 << iota
	hostObserved
	executionObserved
	identityAttested
	firmwareAttested
	executionAttested
	continuityAttested
	mediationAttested
	softwareSigned
	_ // PROVIDER_ATTESTED bears on no claim.
	accountingEvidenced
	boundaryAttested

	// weak capabilities need no signature.
	weak       = selfReported | hostObserved | executionObserved
	deviceOnly = identityAttested | firmwareAttested | executionAttested | continuityAttested | mediationAttested
)

func capabilitiesOf(list ...Capability) (all capabilities) {
	for _, capability := range list {
		if bit := slices.Index(capabilityNames, string(capability)); bit >= 0 {
			all |= 1 << bit
		}
	}
	return all
}

func (c capabilities) has(wanted capabilities) bool { return c&wanted == wanted }

// implications is ordered so that one pass reaches everything implied.
var implications = []struct{ given, implied capabilities }{
	{mediationAttested, firmwareAttested | executionAttested | accountingEvidenced | continuityAttested},
	{continuityAttested, executionAttested},
	{executionAttested, identityAttested | executionObserved},
	{firmwareAttested, identityAttested},
	{identityAttested, softwareSigned | selfReported},
}

func (c capabilities) withImplied() capabilities {
	for _, rule := range implications {
		if c.has(rule.given) {
			c |= rule.implied
		}
	}
	return c
}
