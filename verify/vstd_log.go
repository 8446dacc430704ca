package verify

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/vstd"
)

const (
	devicePrefix = "device "
	// Beyond this many devices, those that pass share one line.
	devicesListed = 3
)

// A presentedDevice is one device's part of the evidence, in the log's terms.
type presentedDevice struct {
	Stream
	// relied are the anchors that nothing later can stand in for: those that
	// resets name, and every line of an anchor file.
	relied []*vstd.Anchor
}

// holdAgainstLog checks every device of the evidence in one lookup.
func (v vstdReport) holdAgainstLog(ctx context.Context, trust *Trust) {
	log := v.options.Log
	if log == nil {
		log.Check(ctx, v.Report, v.options.At)
		return
	}
	devices := v.presentDevices(trust)
	if len(devices) == 0 {
		v.Unknown("completeness", "the evidence names no device to hold against the log")
		return
	}
	streams, byID := make([]Stream, len(devices)), make(map[entry.Hash]*presentedDevice, len(devices))
	for i, device := range devices {
		streams[i], byID[device.ID] = device.Stream, device
	}
	checks, examined := len(v.Checks), len(log.Examined)
	log.Check(ctx, v.Report, v.options.At, streams...)
	for _, stream := range log.Examined[examined:] {
		v.addDeviceFindings(byID[stream.ID], stream)
	}
	if len(devices) > devicesListed {
		v.summarise(checks, len(devices))
	}
	v.Claim += "; the log holds nothing else for " + counted(len(devices), "device")
	if v.evidence.Kind == vstd.AnchorFile {
		v.Skip("the anchors' own times, by which promptness was judged: they are unsigned")
	}
}

func (v vstdReport) presentDevices(trust *Trust) (devices []*presentedDevice) {
	byID, keysFor := map[string]*presentedDevice{}, trust.RootKeys.lookup()
	for _, id := range v.evidence.Devices() {
		byID[id] = &presentedDevice{Stream: Stream{
			Name: devicePrefix + fmt.Sprintf("%.100s", id), ID: entry.DeviceStream(trust.Namespace, id), Trusted: keysFor(id), Prefix: v.options.Prefix,
		}}
		devices = append(devices, byID[id])
	}
	for i, record := range v.evidence.Records {
		device, named := byID[record.Device], map[string]bool{}
		device.Leaves = make([]entry.Leaf, 0, len(record.Events))
		for _, event := range v.result.Records[i].Timeline {
			if !v.present(device, event.Position, event.RollingRoot, event.Timestamp) {
				break
			}
		}
		for _, reset := range record.Resets {
			named[reset.AnchorID] = reset.PriorEpoch != nil
		}
		for j, anchor := range record.Anchors {
			if named[anchor.ID] {
				device.relied = append(device.relied, &record.Anchors[j])
			}
		}
	}
	for _, anchor := range slices.SortedFunc(slices.Values(v.evidence.Anchors), func(a, b vstd.Anchor) int { return a.Compare(b.Position) }) {
		if device := byID[anchor.Device]; v.present(device, anchor.Position, anchor.RollingRoot, anchor.AnchoredAt) {
			device.relied = append(device.relied, &anchor)
		}
	}

	if i := slices.IndexFunc(devices, func(d *presentedDevice) bool { return len(d.Trusted) == 0 }); i >= 0 {
		v.Unknown("root keys", "no submitter is trusted for %s: give --key, or root_keys in the trust file", devices[i].Name)
	}
	for _, device := range devices {
		if len(device.Leaves) == 0 && !device.Prefix {
			// A stand-in at the last position makes whatever the log holds a deletion.
			device.Leaves = []entry.Leaf{{Kind: entry.Root, Position: entry.Position{Epoch: math.MaxUint64, Sequence: math.MaxUint64}}}
			v.Unknown(device.Name+" history", "the evidence holds no events of %s", device.Name)
		}
	}
	return devices
}

func (v vstdReport) present(device *presentedDevice, position vstd.Position, rollingRoot vstd.Digest, at vstd.Timestamp) bool {
	root, err := vstd.RootAt(strings.TrimPrefix(device.Name, devicePrefix), position, rollingRoot)
	if err != nil {
		v.Unknown(device.Name+" completeness", "%v", err)
		return false
	}
	leaf := entry.Leaf{
		Kind: entry.Root, Stream: device.ID,
		Position: entry.Position{Epoch: root.Epoch, Sequence: root.Sequence}, RollingRoot: entry.Hash(rollingRoot),
	}
	if instant, ok := at.Time(); ok { // Otherwise it counts as late.
		leaf.OccurredAt = instant
	}
	device.Leaves = append(device.Leaves, leaf)
	return true
}

func (v vstdReport) addDeviceFindings(device *presentedDevice, stream Examined) {
	held := map[vstd.Position]bool{} // A root that differs has already been found a fork.
	for _, logged := range stream.Entries {
		if slices.Contains(device.Trusted, logged.Signer) {
			held[vstd.Position{Epoch: vstd.EpochOf(logged.Position.Epoch), Sequence: logged.Position.Sequence}] = true
		}
	}
	if i := slices.IndexFunc(device.relied, func(a *vstd.Anchor) bool { return !held[a.Position] }); i >= 0 && len(held) > 0 {
		anchor, user := device.relied[i], "a reset"
		if v.evidence.Kind == vstd.AnchorFile {
			user = "the file"
		}
		v.Unknown(device.Name+" anchors", "%s names the anchor %.100q at %s, which the log does not hold", user, anchor.ID, anchor.Position)
	}
	// Findings that bear on the verdict are among the checks. Of the others, the latest of each kind is shown.
	for _, kind := range []history.FindingKind{history.NewEpoch, history.PositionBack} {
		found := slices.DeleteFunc(slices.Clone(stream.Findings), func(f history.Finding) bool { return f.Kind != kind })
		if n := len(found); n > 0 {
			v.Note(device.Name+" "+string(kind), "%s", describe(vstd.Problem{Detail: found[n-1].Detail, More: n - 1}))
		}
	}
}

// summarise replaces the devices' passing checks, from the given one on, with one line.
func (v vstdReport) summarise(from, devices int) {
	passed, troubled := map[string]bool{}, map[string]bool{}
	rest := slices.DeleteFunc(v.Checks[from:], func(check verdict.Check) bool {
		if !strings.HasPrefix(check.Name, devicePrefix) {
			return false
		}
		device := check.Name[:strings.LastIndexByte(check.Name, ' ')]
		if check.Verdict == verdict.Pass {
			passed[device] = true
		} else {
			troubled[device] = true
		}
		return check.Verdict == verdict.Pass
	})
	v.Checks = v.Checks[:from+len(rest)]
	for device := range troubled {
		delete(passed, device)
	}
	if len(passed) > 0 {
		v.Pass("completeness", "for %d of %d devices, the log holds nothing else and each epoch's end is anchored", len(passed), devices)
	}
}
