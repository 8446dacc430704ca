package wcm

import (
	"slices"
	"time"

	"github.com/anchord/anchord/internal/canon"
)

// A Manifest is what ties a weight custody manifest to leases and renewals. Its
// own signatures are not checked.
type Manifest struct {
	// Identity leaves out the signatures, and is what a broker uses. WholeHash
	// includes them, and is what the SDK's serving guard puts in its records.
	Identity, WholeHash string
	WeightsHash         string
	// Cadence is zero if the manifest states none that can be read.
	Cadence   time.Duration
	TimeFloor TimeFloor
}

// ParseManifest hashes a manifest as the SDK does, with its defaults filled in.
func ParseManifest(v canon.Value) (*Manifest, error) {
	in := reader{object: v}
	m := &Manifest{WeightsHash: in.text("weights_hash")}
	if in.member("release_policy", canon.Object); in.err != nil {
		return nil, in.err
	}
	v = manifestWithDefaults(v)
	m.Cadence, _ = ParseCadence(v.Get("custody").Get("attestation_cadence").Text)
	m.TimeFloor = TimeFloorOf(v.Get("release_policy").Get("trusted_time_source").Text)
	var err error
	if m.WholeHash, err = digestOf(v); err != nil {
		return nil, err
	}
	m.Identity, err = digestOf(v.Without("signatures"))
	return m, err
}

func manifestWithDefaults(v canon.Value) canon.Value {
	const notRequired = "not-required"
	v = withDefaults(v, textMember("base_confidentiality", "confidential"),
		textMember("deployment_model", "builder-to-customer"), canon.NewArray().Named("signatures"))
	v = defaultsAt(v, []string{"release_policy"},
		textMember("physical_hardening", notRequired), textMember("memory_fingerprint_challenge", notRequired),
		textMember("trusted_time_source", "none-best-effort"), textMember("tenancy", "shared"),
		textMember("key_release_mode", "attestation-gated"), textMember("replay_protection", "kbs-nonce-required"),
		textMember("revocation_authority", "builder-and-opaque-joint"), canon.NewObject().Named("sovereign_profile"))
	v = defaultsAt(v, []string{"release_policy", "sovereign_profile"},
		canon.NewBool(false).Named("enabled"), textMember("revocation_authority", "quorum"))
	v = defaultsAt(v, []string{"release_policy", "platform_integrity"},
		textMember("alias_check_complete", notRequired), textMember("ciphertext_hiding", notRequired))
	v = defaultsAt(v, []string{"provenance", "model_signing"}, textMember("method", "openssf-model-signing"))
	signatures := v.Get("signatures")
	signatures.Items = slices.Clone(signatures.Items)
	for i, signature := range signatures.Items {
		signatures.Items[i] = withDefaults(signature, textMember("algorithm", algorithm), textMember("key_type", "software"))
	}
	return v.With("signatures", signatures)
}

// defaultsAt fills in the object at the end of path, if there is one.
func defaultsAt(v canon.Value, path []string, defaults ...canon.Value) canon.Value {
	if len(path) == 0 {
		return withDefaults(v, defaults...)
	}
	if child := v.Get(path[0]); child.Kind == canon.Object {
		return v.With(path[0], defaultsAt(child, path[1:], defaults...))
	}
	return v
}
