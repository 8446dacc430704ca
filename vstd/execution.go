package vstd

import (
	"cmp"
	"strings"
)

// An Execution is a workload submitted to some logical devices.
type Execution struct {
	ID          string    `vstd:"execution_id"`
	Workload    Workload  `vstd:"workload"`
	LogicalIDs  []string  `vstd:"logical_device_ids"`
	SnapshotID  string    `vstd:"topology_snapshot_id"`
	SubmittedAt Timestamp `vstd:"submitted_at"`
}

// A Workload says what ran.
type Workload struct {
	ID                 string         `vstd:"workload_id"`
	Executable         OptionalDigest `vstd:"executable_digest?"`
	SourceTree         OptionalDigest `vstd:"source_tree_digest?"`
	Environment        OptionalDigest `vstd:"environment_digest?"`
	Libraries          OptionalDigest `vstd:"libraries_digest?"`
	Invocation         OptionalDigest `vstd:"invocation_commitment?"`
	Tenant             OptionalDigest `vstd:"tenant_commitment?"`
	ContainerImage     ImageDigest    `vstd:"container_image_digest?"`
	Models             []Digest       `vstd:"model_commitments?"`
	Inputs             []Digest       `vstd:"input_commitments?"`
	Datasets           []Digest       `vstd:"dataset_commitments?"`
	Kernels            []Digest       `vstd:"kernel_commitments?"`
	Compiler           string         `vstd:"compiler?"`
	AcceleratorRuntime string         `vstd:"accelerator_runtime?"`
	Driver             string         `vstd:"driver?"`
	OrchestratorJobID  string         `vstd:"orchestrator_job_id?"`
	CloudResourceID    string         `vstd:"cloud_resource_id?"`
	ParentRunID        string         `vstd:"parent_run_id?"`
}

// identified reports whether anything but a label says what ran.
func (w *Workload) identified() bool {
	return len(w.Models)+len(w.Inputs)+len(w.Datasets)+len(w.Kernels) > 0 || w.ContainerImage != "" ||
		cmp.Or(w.Executable, w.SourceTree, w.Environment, w.Invocation) != "" || cmp.Or(w.OrchestratorJobID, w.CloudResourceID) != ""
}

// An ImageDigest is empty, or a digest with or without "sha256:" before it.
type ImageDigest string

func (d ImageDigest) check() error {
	if _, ok := parseDigest(strings.TrimPrefix(string(d), "sha256:")); !ok && d != "" {
		return notADigest(string(d))
	}
	return nil
}

// A Start ties an execution to its EXEC_START event.
type Start struct {
	ExecutionID string    `vstd:"execution_id"`
	EventID     string    `vstd:"event_id"`
	At          Timestamp `vstd:"started_at"`
}

// An Observation ties accounting to its EXEC_OBSERVATION event.
type Observation struct {
	ExecutionID  string    `vstd:"execution_id"`
	EventID      string    `vstd:"event_id"`
	AccountingID string    `vstd:"accounting_observation_id"`
	At           Timestamp `vstd:"observed_at"`
}

// An End ties an execution's outcome to its EXEC_END event.
type End struct {
	ExecutionID string    `vstd:"execution_id"`
	EventID     string    `vstd:"event_id"`
	At          Timestamp `vstd:"completed_at"`
	Outcome     Outcome   `vstd:"outcome"`
	Outputs     []Digest  `vstd:"output_commitments?"`
}

// PayloadDigest is what the execution's EXEC_START event commits to.
func (e *Execution) PayloadDigest() Digest { return digestOf(e) }

// PayloadDigest is what the EXEC_END event commits to.
func (e *End) PayloadDigest() Digest { return digestOf(e, "event_id", "completed_at") }

// unaccounted records a warning that also rules out complete mediation.
func (r *receiptChecker) unaccounted(s subject, why string) {
	if s.lacks("%s", why); r.unmediated == "" {
		r.unmediated = s.name.String() + " " + why
	}
}

func (r *receiptChecker) checkExecutions() {
	for i := range r.receipt.Executions {
		execution := &r.receipt.Executions[i]
		s := r.about(R8, r.executions.kind, execution.ID)
		snapshot := r.snapshots.resolve(s, execution.SnapshotID)
		for _, id := range execution.LogicalIDs {
			if r.logical.resolve(s, id) != nil && snapshot != nil && !r.nodes.has(pair{snapshot.ID, id}) {
				s.breaks("ran on %.100q, which its snapshot lacks", id)
			}
		}
		if !r.starts.has(execution.ID) {
			r.unaccounted(s, "has no start")
		}
		if !r.ends.has(execution.ID) {
			r.unaccounted(s, "has no end")
		}
		if !execution.Workload.identified() {
			s.lacks("has no digest, commitment or job id that says what ran")
		}
	}
}

// A binder holds a receipt's lists against its signed events, in both directions.
type binder struct {
	*receiptChecker
	events map[string]*Event
	bound  set[*Event]
}

// bind demands the event that a list entry names. A nil payload is one that did not resolve.
func (b *binder) bind(s subject, eventID string, want EventType, at Timestamp, payload *Digest) {
	b.executions.resolve(s, s.name.id)
	event := b.events[eventID]
	b.bound.add(event)
	switch {
	case event == nil:
		s.breaks("names the event %.100q, which no record holds", eventID)
	case event.Type != want || event.ExecutionID != s.name.id:
		s.breaks("names %s, which is not its %s", event.place(), want)
	case payload != nil && event.PayloadDigest != *payload:
		s.breaks("differs from what %s commits to", event.place())
	case event.Timestamp != at:
		s.breaks("has another time than %s", event.place())
	}
}

func (r *receiptChecker) checkEventBinding() {
	receipt := r.receipt
	entries := len(receipt.Starts) + len(receipt.Observations) + len(receipt.Ends)
	b := binder{r, make(map[string]*Event, entries), make(set[*Event], entries)}
	for _, record := range receipt.Records {
		for i := range record.Events {
			b.events[record.Events[i].ID] = &record.Events[i]
		}
	}
	// Payloads are hashed once, however many entries name them.
	executions, accounting := payloads(r.executions, (*Execution).PayloadDigest), payloads(r.accounting, (*Accounting).PayloadDigest)
	observed := set[string]{}
	for _, start := range receipt.Starts {
		b.bind(r.about(R9, r.starts.kind, start.ExecutionID), start.EventID, ExecStart, start.At, executions[start.ExecutionID])
	}
	for _, observation := range receipt.Observations {
		s := r.about(R9, "an observation of", observation.ExecutionID)
		r.accounting.resolve(s, observation.AccountingID)
		observed.add(observation.AccountingID)
		b.bind(s, observation.EventID, ExecObservation, observation.At, accounting[observation.AccountingID])
	}
	for _, end := range receipt.Ends {
		b.bind(r.about(R9, r.ends.kind, end.ExecutionID), end.EventID, ExecEnd, end.At, new(end.PayloadDigest()))
	}

	for _, record := range receipt.Records {
		for i := range record.Events {
			if event := &record.Events[i]; strings.HasPrefix(string(event.Type), "EXEC_") && !b.bound.has(event) {
				r.unaccounted(r.about(S7, "event", event.ID), "is signed, but left out of the receipt's executions")
			}
		}
	}
	for i := range receipt.Accounting {
		if id := receipt.Accounting[i].ID; !observed.has(id) {
			r.unaccounted(r.about(S7, r.accounting.kind, id), "is tied to no signed event")
		}
	}
}

func payloads[T any](items index[T], digest func(*T) Digest) map[string]*Digest {
	digests := make(map[string]*Digest, len(items.byID))
	for id, item := range items.byID {
		digests[id] = new(digest(item))
	}
	return digests
}
