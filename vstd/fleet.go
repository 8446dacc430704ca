package vstd

import "slices"

// A Manifest lists the members that a fleet should have.
type Manifest struct {
	ID          string    `vstd:"manifest_id"`
	Boundary    Boundary  `vstd:"boundary"`
	Members     []Member  `vstd:"members"`
	EffectiveAt Timestamp `vstd:"effective_at"`
	SourceIDs   []string  `vstd:"evidence_source_ids"`
}

// A Boundary says where a fleet ends, and what shows that nothing within it is left out.
type Boundary struct {
	ID                  string   `vstd:"boundary_id"`
	Organization        string   `vstd:"organization"`
	Site                string   `vstd:"site"`
	Cluster             string   `vstd:"cluster"`
	Rack                string   `vstd:"rack"`
	Host                string   `vstd:"host"`
	AcceleratorSet      string   `vstd:"accelerator_set"`
	EnrollmentSourceIDs []string `vstd:"enrollment_completeness_evidence_ids?"`
}

// A Member is one machine or device of a fleet.
type Member struct {
	ID            string       `vstd:"member_id"`
	PhysicalIDs   []string     `vstd:"physical_device_ids"`
	LogicalIDs    []string     `vstd:"logical_device_ids"`
	ProfileID     string       `vstd:"expected_profile_id"`
	EnrolledAt    Timestamp    `vstd:"enrolled_at"`
	Status        MemberStatus `vstd:"status?ENROLLED"`
	ReplacementID string       `vstd:"replacement_member_id?"`
}

// A FleetObservation lists the members that were seen during an interval.
type FleetObservation struct {
	ID            string    `vstd:"observation_id"`
	ManifestID    string    `vstd:"manifest_id"`
	Start         Timestamp `vstd:"interval_start"`
	End           Timestamp `vstd:"interval_end"`
	ObservedIDs   []string  `vstd:"observed_member_ids"`
	MissingIDs    []string  `vstd:"missing_member_ids"`
	UnexpectedIDs []string  `vstd:"unexpected_device_ids"`
	LastAnchorIDs []string  `vstd:"last_anchor_ids"`
	SnapshotID    string    `vstd:"topology_snapshot_id"`
	SourceIDs     []string  `vstd:"evidence_source_ids"`
}

// A roster is what every observation of one manifest is held against.
type roster struct {
	members  index[Member]
	enrolled []string
	repeats  bool
	backed   map[*standing]bool // Whether the enrollment evidence is attested.
}

func (r *receiptChecker) checkManifests() map[*Manifest]*roster {
	rosters := map[*Manifest]*roster{}
	for i := range r.receipt.Manifests {
		manifest := &r.receipt.Manifests[i]
		s, enrollment := r.about(R13, r.manifests.kind, manifest.ID), manifest.Boundary.EnrollmentSourceIDs
		r.sources.resolve(s, manifest.SourceIDs...)
		r.sources.resolve(s, enrollment...)
		// A repeated member is an error only once the manifest is observed.
		members := indexOf(new(Problems), R14, "member", manifest.Members, func(m *Member) string { return m.ID })
		list := &roster{members: members, repeats: len(members.byID) != len(manifest.Members), backed: map[*standing]bool{}}
		for _, member := range manifest.Members {
			r.physical.resolve(s, member.PhysicalIDs...)
			r.logical.resolve(s, member.LogicalIDs...)
			r.profiles.resolve(s, member.ProfileID)
			members.resolveIfSet(s, member.ReplacementID)
			if member.Status == "ENROLLED" {
				list.enrolled = append(list.enrolled, member.ID)
			}
		}
		for _, given := range []*standing{r.proved, r.givenKeys} {
			list.backed[given] = len(enrollment) > 0 && given.boundarySources(r.sources, enrollment) == len(enrollment)
		}
		rosters[manifest] = list
	}
	return rosters
}

func (r *receiptChecker) checkFleetObservations(rosters map[*Manifest]*roster) {
	anchors := index[Anchor]{"anchor", map[string]*Anchor{}}
	for _, record := range r.receipt.Records {
		for i := range record.Anchors {
			anchors.byID[record.Anchors[i].ID] = &record.Anchors[i]
		}
	}
	for _, observation := range r.receipt.FleetObservations {
		s := r.about(R14, "fleet observation", observation.ID)
		r.snapshots.resolve(s, observation.SnapshotID)
		r.sources.resolve(s, observation.SourceIDs...)
		anchors.resolve(s, observation.LastAnchorIDs...)
		s.interval(observation.Start, observation.End)
		list := rosters[r.manifests.resolve(s, observation.ManifestID)]
		if list == nil {
			continue
		}
		complete := list.matches(s, &observation)
		if complete && !list.backed[r.proved] {
			s.lacks("matches its manifest, but no verified attestation shows that the manifest is complete")
		}
		for given, backed := range list.backed {
			given.provenManifests[observation.ManifestID] = complete && backed
		}
	}
}

// matches demands that exactly the enrolled members were observed.
func (list *roster) matches(s subject, observation *FleetObservation) bool {
	observed := setOf(observation.ObservedIDs...)
	if list.repeats || len(observed) != len(observation.ObservedIDs) {
		s.breaks("or its manifest lists a member twice")
		return false
	}
	missing := slices.IndexFunc(list.enrolled, func(id string) bool { return !observed.has(id) })
	stranger := slices.IndexFunc(observation.ObservedIDs, func(id string) bool {
		return !list.members.has(id) || list.members.byID[id].Status != "ENROLLED"
	})
	switch {
	case missing >= 0:
		s.breaks("lacks the enrolled member %.100q", list.enrolled[missing])
	case stranger >= 0:
		s.breaks("saw %.100q, which is not enrolled", observation.ObservedIDs[stranger])
	case len(observation.MissingIDs) > 0:
		s.breaks("reports %.100q as missing", observation.MissingIDs[0])
	case len(observation.UnexpectedIDs) > 0:
		s.breaks("reports the unexpected device %.100q", observation.UnexpectedIDs[0])
	default:
		return true
	}
	return false
}
