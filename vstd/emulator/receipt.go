package emulator

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/anchord/anchord/vstd"
)

// Fleet returns n devices, "gpu-0" upwards, that have each attested, run a workload and been anchored.
func Fleet(seed string, n int, now time.Time) []*Device {
	devices := make([]*Device, n)
	for i := range devices {
		d := New(seed, fmt.Sprintf("gpu-%d", i), now)
		d.Attest(derive(seed, "nonce", d.name)[:16])
		d.Run("training")
		d.Anchor()
		devices[i] = d
	}
	return devices
}

// Keys returns the HMAC keys of devices with one seed, and of their provider.
func Keys(devices ...*Device) vstd.HMACKeys {
	keys := vstd.HMACKeys{}
	for _, d := range devices {
		keys[d.named("key")], keys[providerKeyID] = d.key, d.provider
	}
	return keys
}

// KeyFile returns Keys as anchor-verify's --hmac-keys takes them.
func KeyFile(devices ...*Device) []byte {
	file := map[string]map[string]string{}
	for id, key := range Keys(devices...) {
		file[id] = map[string]string{"hex": hex.EncodeToString(key.Secret), "owner": key.Owner}
	}
	text, _ := json.MarshalIndent(file, "", "  ") // Maps of strings always marshal.
	return append(text, '\n')
}

// File returns the content of a file that holds a receipt, a record or any number of anchors.
func File[T vstd.Receipt | vstd.Record | vstd.Anchor](items ...T) []byte {
	var out bytes.Buffer
	for i := range items {
		_ = vstd.Write(&out, &items[i]) // A buffer takes every write.
	}
	return out.Bytes()
}

// Receipt returns a receipt for all that the devices have done since they first
// booted. Its claims have ids such as "claim:gpu-0:complete_mediation".
func Receipt(id string, devices ...*Device) *vstd.Receipt {
	r := &vstd.Receipt{Version: "VSTD-3.0", ID: id, Descriptors: []vstd.Descriptor{{
		ID: profileID, ProfileID: profileID, Vendor: "EMULATED", Model: "anchord emulator", DeviceClass: "GPU", DeploymentClass: "emulator",
	}}}
	var latest time.Time
	for _, d := range devices {
		if d.Now.After(latest) {
			latest = d.Now
		}
		d.describe(r)
		d.claim(r)
		r.Records = append(r.Records, *d.Record())
		r.Challenges, r.Attestations = append(r.Challenges, d.lists.Challenges...), append(r.Attestations, d.lists.Attestations...)
		r.Executions, r.Accounting = append(r.Executions, d.lists.Executions...), append(r.Accounting, d.lists.Accounting...)
		r.Starts, r.Ends = append(r.Starts, d.lists.Starts...), append(r.Ends, d.lists.Ends...)
		r.Observations = append(r.Observations, d.lists.Observations...)
	}
	r.CreatedAt = stamp(latest)
	r.CanonicalDigest = r.Digest().String()
	return r
}

// describe adds the device's identities, topology and source: one partition that fills it.
func (d *Device) describe(r *vstd.Receipt) {
	source, logical, partition, booted := d.named("source"), d.named("logical"), d.named("partition"), d.record.Events[0].Timestamp
	r.Physical = append(r.Physical, vstd.PhysicalIdentity{ID: d.ID(), DescriptorID: profileID, SourceID: source})
	r.Logical = append(r.Logical, vstd.LogicalIdentity{
		ID: logical, ParentIDs: []string{d.ID()}, PartitionID: partition, Capacity: vstd.WholeDevice, SourceID: source,
	})
	r.Partitions = append(r.Partitions, vstd.Partition{
		ID: partition, ParentID: d.ID(), LogicalIDs: []string{logical}, Capacity: vstd.WholeDevice, ConfigurationDigest: *derive(partition),
	})
	r.Snapshots = append(r.Snapshots, vstd.Snapshot{ID: d.named("topology"), ObservedAt: booted, SourceIDs: []string{source}, Nodes: []vstd.Node{
		{ID: "device", Kind: "PHYSICAL_DEVICE", ProfileID: profileID, PhysicalID: d.ID()},
		{ID: "share", Kind: "LOGICAL_DEVICE", LogicalID: logical, ParentIDs: []string{"device"}},
	}})
	r.Sources = append(r.Sources, vstd.Source{
		ID: source, Producer: "TEST_EMULATOR", Mechanism: "anchord emulator", ObservedAt: booted, Capabilities: demonstrated, State: vstd.Verified,
		Raw: base64.StdEncoding.EncodeToString([]byte(d.ID())), RawDigest: sha256.Sum256([]byte(d.ID())), MediaType: "text/plain",
	})
}

// claim adds the device's claims, which pass once it has attested.
func (d *Device) claim(r *vstd.Receipt) {
	cited, status := []string{d.named("source")}, vstd.Status("UNKNOWN")
	for _, attestation := range d.lists.Attestations {
		cited, status = append(cited, attestation.ID), "PASS"
	}
	for _, kind := range []vstd.ClaimKind{
		vstd.DeviceIdentity, vstd.FirmwareIntegrity, vstd.ExecutionAccounting, vstd.CompleteMediation, vstd.PhysicalWorldCompleteness,
	} {
		if kind == vstd.PhysicalWorldCompleteness {
			status = "UNSUPPORTED"
		}
		r.Claims = append(r.Claims, vstd.Claim{
			ID: d.named("claim") + ":" + strings.ToLower(string(kind)), Kind: kind, SubjectID: d.ID(), Recorded: status, EvidenceIDs: cited,
		})
	}
}
