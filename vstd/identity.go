package vstd

import (
	"errors"
	"maps"
	"slices"
)

// A Descriptor describes a model of device.
type Descriptor struct {
	ID              string      `vstd:"descriptor_id"`
	ProfileID       string      `vstd:"profile_id"`
	Vendor          string      `vstd:"vendor"`
	Family          string      `vstd:"family"`
	Architecture    string      `vstd:"architecture"`
	Model           string      `vstd:"model"`
	DeviceClass     DeviceClass `vstd:"device_class"`
	DeploymentClass string      `vstd:"deployment_class"`
	DiscoveryMethod string      `vstd:"discovery_method"`
	Attributes      Map         `vstd:"attributes?"`
}

// A PhysicalIdentity is one piece of hardware.
type PhysicalIdentity struct {
	ID                string         `vstd:"identity_id"`
	DescriptorID      string         `vstd:"descriptor_id"`
	SerialCommitment  OptionalDigest `vstd:"serial_commitment"`
	CertificateDigest OptionalDigest `vstd:"certificate_digest"`
	HardwareRevision  string         `vstd:"hardware_revision"`
	SourceID          string         `vstd:"evidence_source_id"`
}

// A LogicalIdentity is what a workload sees: a share of one or more physical devices.
type LogicalIdentity struct {
	ID                 string   `vstd:"logical_id"`
	ParentIDs          []string `vstd:"parent_physical_device_ids"`
	PartitionID        string   `vstd:"partition_id"`
	VirtualizationMode string   `vstd:"virtualization_mode"`
	Capacity           PPM      `vstd:"capacity_fraction_ppm"`
	SourceID           string   `vstd:"evidence_source_id"`
}

func (l *LogicalIdentity) check() error {
	if len(l.ParentIDs) == 0 {
		return errors.New("parent_physical_device_ids is empty")
	}
	return nil
}

// A Partition is a share of one physical device.
type Partition struct {
	ID                  string   `vstd:"partition_id"`
	ParentID            string   `vstd:"parent_physical_device_id"`
	LogicalIDs          []string `vstd:"logical_device_ids"`
	Mode                string   `vstd:"partition_mode"`
	Capacity            PPM      `vstd:"capacity_fraction_ppm"`
	ConfigurationDigest Digest   `vstd:"configuration_digest"`
}

func (r *receiptChecker) checkIdentities() {
	for _, device := range r.receipt.Physical {
		s := r.about(R2, r.physical.kind, device.ID)
		r.descriptors.resolve(s, device.DescriptorID)
		r.sources.resolve(s, device.SourceID)
	}
	listed := set[pair]{}
	for _, partition := range r.receipt.Partitions {
		for _, id := range partition.LogicalIDs {
			listed.add(pair{partition.ID, id})
		}
	}
	r.parents = set[pair]{}
	for _, device := range r.receipt.Logical {
		s := r.about(R2, r.logical.kind, device.ID)
		r.physical.resolve(s, device.ParentIDs...)
		r.sources.resolve(s, device.SourceID)
		for _, parent := range device.ParentIDs {
			r.parents.add(pair{device.ID, parent})
		}
		switch partition := r.partitions.resolveIfSet(s, device.PartitionID); {
		case partition == nil:
		case !listed.has(pair{partition.ID, device.ID}):
			s.breaks("is not listed by its partition %.100q", partition.ID)
		case !slices.Contains(device.ParentIDs, partition.ParentID):
			s.breaks("does not have its partition's parent %.100q", partition.ParentID)
		case partition.Capacity != device.Capacity:
			s.breaks("has %d ppm, and its partition %d", device.Capacity, partition.Capacity)
		}
	}
	recorded := set[string]{}
	for _, record := range r.receipt.Records {
		s := r.about(S8, "the record of", record.Device)
		r.physical.resolve(s, record.Device)
		if !recorded.add(record.Device) {
			s.breaks("appears twice")
		}
	}
}

func (r *receiptChecker) checkPartitions() {
	shares := map[string]PPM{}
	for _, partition := range r.receipt.Partitions {
		s := r.about(R3, r.partitions.kind, partition.ID)
		r.physical.resolve(s, partition.ParentID)
		r.logical.resolve(s, partition.LogicalIDs...)
		shares[partition.ParentID] += partition.Capacity
	}
	r.checkShares(R3, "partitions", shares)
}

func (p *Problems) checkShares(rule Rule, kind string, shares map[string]PPM) {
	for _, parent := range slices.Sorted(maps.Keys(shares)) {
		if shares[parent] > WholeDevice {
			p.fail(rule, "the %s of %.100q add up to %d ppm, more than the whole device", kind, parent, shares[parent])
		}
	}
}
