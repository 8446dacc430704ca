package vstd

import (
	"fmt"
	"slices"
	"strings"
)

func oneOf[T ~string](value T, allowed ...string) error {
	if slices.Contains(allowed, string(value)) {
		return nil
	}
	return fmt.Errorf("%.64q is not one of %s", value, strings.Join(allowed, ", "))
}

// A State is what a producer records of its own checking. No rule takes it as proof.
type State string

// Verified is the state that a producer gives to what it believes.
const Verified State = "VERIFIED"

func (s State) check() error { return oneOf(s, "VERIFIED", "FAILED", "NOT_VERIFIED", "UNKNOWN") }

// An EventType says what a device recorded.
type EventType string

// The event types that rules single out. The first three open an epoch.
const (
	DeviceBoot      EventType = "DEVICE_BOOT"
	EpochStart      EventType = "EPOCH_START"
	DeviceReset     EventType = "RESET"
	ExecStart       EventType = "EXEC_START"
	ExecObservation EventType = "EXEC_OBSERVATION"
	ExecEnd         EventType = "EXEC_END"
)

func (t EventType) opensEpoch() bool { return t == DeviceBoot || t == EpochStart || t == DeviceReset }

func (t EventType) check() error {
	return oneOf(t, "DEVICE_BOOT", "EPOCH_START", "RESET", "EXEC_START", "EXEC_OBSERVATION", "EXEC_END",
		"TOPOLOGY_CHANGE", "PARTITION_CHANGE", "ANCHOR")
}

// A Producer is the kind of party that made an evidence source.
type Producer string

func (p Producer) deviceSide() bool { return p == "DEVICE" || p == "FIRMWARE" || p == "TEST_EMULATOR" }
func (p Producer) hostSide() bool   { return p == "HOST_RUNTIME" || p == "SOFTWARE_COLLECTOR" }

func (p Producer) check() error {
	return oneOf(p, "DEVICE", "FIRMWARE", "TEST_EMULATOR", "HOST_RUNTIME", "SOFTWARE_COLLECTOR",
		"PROVIDER_CONTROL_PLANE", "EXTERNAL_VERIFIER")
}

// Support says whether a mechanism can provide a capability.
type Support string

func (s Support) check() error { return oneOf(s, "SUPPORTED", "UNSUPPORTED", "UNKNOWN") }

// An Outcome is how an execution ended.
type Outcome string

func (o Outcome) check() error { return oneOf(o, "COMPLETED", "FAILED", "INTERRUPTED", "UNKNOWN") }

// A Method is how a quantity was obtained.
type Method string

func (m Method) check() error {
	return oneOf(m, "HARDWARE_COUNTER", "FIRMWARE_COUNTER", "COMPILER_EXACT", "COMPILER_ESTIMATE", "RUNTIME_ESTIMATE",
		"MODEL_ESTIMATE", "CAPACITY_TIME_UPPER_BOUND", "PROVIDER_REPORT", "SELF_REPORT", "VENDOR_SPECIFIC", "UNKNOWN")
}

// Exactness is how closely a quantity claims to match what happened.
type Exactness string

const exact Exactness = "EXACT_FOR_DECLARED_SCOPE"

func (e Exactness) check() error {
	return oneOf(e, string(exact), "ESTIMATE", "UPPER_BOUND", "UNKNOWN")
}

// A MemberStatus says whether a fleet still expects a member.
type MemberStatus string

func (s MemberStatus) check() error { return oneOf(s, "ENROLLED", "RETIRED", "REPLACED") }

// A Status is the verdict that a producer recorded for a claim.
type Status string

func (s Status) check() error { return oneOf(s, "PASS", "FAIL", "UNKNOWN", "UNSUPPORTED") }

// A DeviceClass is the kind of hardware that a descriptor describes.
type DeviceClass string

func (c DeviceClass) check() error {
	return oneOf(c, "GPU", "TPU", "AI_ASIC", "FPGA", "ADAPTIVE_COMPUTE", "INTEGRATED_NPU", "ACCELERATOR_SWITCH", "DPU",
		"SMARTNIC", "FABRIC_ADAPTER", "MANAGEMENT_CONTROLLER", "LOGICAL_ACCELERATOR", "OTHER")
}

// A ComponentKind is what a topology node stands for.
type ComponentKind string

func (k ComponentKind) check() error {
	return oneOf(k, "PHYSICAL_DEVICE", "LOGICAL_DEVICE", "PARTITION", "SWITCH", "DPU", "SMARTNIC", "PCIE_FUNCTION",
		"FABRIC_ADAPTER", "MANAGEMENT_CONTROLLER", "PACKAGE", "CHIPLET", "HOST", "RACK", "POD", "CLUSTER", "OTHER")
}
