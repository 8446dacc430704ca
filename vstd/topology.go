package vstd

// A Snapshot is how devices were connected at one time.
type Snapshot struct {
	ID                  string    `vstd:"snapshot_id"`
	BoundaryID          string    `vstd:"boundary_id"`
	ObservedAt          Timestamp `vstd:"observed_at"`
	Nodes               []Node    `vstd:"nodes"`
	Links               []Link    `vstd:"links"`
	SourceIDs           []string  `vstd:"evidence_source_ids"`
	CompletenessClaimed bool      `vstd:"completeness_claimed?"`
}

// A Node is one component in a snapshot.
type Node struct {
	ID         string        `vstd:"node_id"`
	Kind       ComponentKind `vstd:"component_kind"`
	ProfileID  string        `vstd:"profile_id?"`
	PhysicalID string        `vstd:"physical_identity_id?"`
	LogicalID  string        `vstd:"logical_identity_id?"`
	ParentIDs  []string      `vstd:"parent_node_ids?"`
	Attributes Map           `vstd:"attributes?"`
}

// A Link joins two nodes.
type Link struct {
	From       string `vstd:"source_node_id"`
	To         string `vstd:"target_node_id"`
	Type       string `vstd:"link_type"`
	Attributes Map    `vstd:"attributes?"`
}

func (r *receiptChecker) checkTopology() {
	r.nodes = set[pair]{}
	for _, snapshot := range r.receipt.Snapshots {
		s := r.about(R7, r.snapshots.kind, snapshot.ID)
		nodes := indexOf(&r.Problems, R7, "node", snapshot.Nodes, func(n *Node) string { return n.ID })
		for _, node := range snapshot.Nodes {
			r.profiles.resolveIfSet(s, node.ProfileID)
			r.physical.resolveIfSet(s, node.PhysicalID)
			if r.logical.resolveIfSet(s, node.LogicalID) != nil {
				r.nodes.add(pair{snapshot.ID, node.LogicalID})
			}
			nodes.resolve(s, node.ParentIDs...)
		}
		for _, link := range snapshot.Links {
			nodes.resolve(s, link.From, link.To)
		}
		r.sources.resolve(s, snapshot.SourceIDs...)
		if snapshot.CompletenessClaimed {
			r.demand(s, func(given *standing) bool { return given.boundarySources(r.sources, snapshot.SourceIDs) > 0 },
				"claims to be complete, but no verified attestation backs a boundary for it")
		}
	}
}
