package verify

import (
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/anchord/anchord/internal/canon"
	"github.com/anchord/anchord/internal/textfile"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/vstd"
)

// VSTDTrust is the part of the trust file about VSTD-3 evidence.
type VSTDTrust struct {
	// RootKeys may sign the roots that the log holds.
	RootKeys RootKeys `yaml:"root_keys"`
	// Namespace is the one under which those roots were submitted.
	Namespace string        `yaml:"namespace"`
	HMACKeys  HMACKeySource `yaml:"hmac_keys"`
	// Firmware maps a component's name to what is accepted of it.
	Firmware map[string]FirmwareRule `yaml:"firmware"`
}

// A RootKey is a submitter's key, and the devices that it may speak for.
type RootKey struct {
	Key Key
	// Devices are ids, or prefixes that end in "*". None means every device.
	Devices []string
}

// RootKeys is a list of trusted submitters.
type RootKeys []RootKey

// Add trusts keys for every device.
func (r *RootKeys) Add(keys ...Key) {
	for _, key := range keys {
		*r = append(*r, RootKey{Key: key})
	}
}

// lookup returns a function from a device to the keys that are trusted for it, which must not be changed.
func (r RootKeys) lookup() func(device string) Keys {
	exact, byPrefix := map[string]Keys{}, map[string]Keys{}
	for _, root := range r {
		if len(root.Devices) == 0 {
			root.Devices = []string{"*"}
		}
		for _, device := range root.Devices {
			if prefix, open := strings.CutSuffix(device, "*"); open {
				byPrefix[prefix] = append(byPrefix[prefix], root.Key)
			} else {
				exact[device] = append(exact[device], root.Key)
			}
		}
	}
	// Each prefix takes in the keys of those that it extends, so that its devices can share one list.
	longest := 0
	covering := func(text string) Keys {
		for n := min(len(text), longest); n >= 0; n-- {
			if keys, ok := byPrefix[text[:n]]; ok {
				return keys
			}
		}
		return nil
	}
	for _, prefix := range slices.Sorted(maps.Keys(byPrefix)) {
		if longest = max(longest, len(prefix)); prefix != "" {
			byPrefix[prefix] = joined(byPrefix[prefix], covering(prefix[:len(prefix)-1]))
		}
	}
	return func(device string) Keys { return joined(exact[device], covering(device)) }
}

// UnmarshalYAML reads one item or a list of them: a key, or {key, devices}.
func (r *RootKeys) UnmarshalYAML(node *yaml.Node) error {
	for _, item := range oneOrMany(node) {
		var keys Keys
		var devices []string
		if item.Kind == yaml.MappingNode {
			settings, ok := exactly(item, "key", "devices")
			if ok && !isEmpty(settings[1]) {
				for _, device := range oneOrMany(settings[1]) {
					devices, ok = append(devices, device.Value), ok && device.Kind == yaml.ScalarNode
				}
			}
			if !ok || len(devices) == 0 {
				return fmt.Errorf("line %d: a root key is a key alone, or has exactly a key and a list of devices", item.Line)
			}
			item = settings[0]
		}
		if err := keys.UnmarshalYAML(item); err != nil {
			return err
		}
		for _, key := range keys {
			*r = append(*r, RootKey{key, devices})
		}
	}
	return nil
}

func dealias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isEmpty(node *yaml.Node) bool { return node.Tag == "!!null" }

func oneOrMany(node *yaml.Node) (items []*yaml.Node) {
	if node.Kind != yaml.SequenceNode {
		return []*yaml.Node{node}
	}
	for _, item := range node.Content {
		items = append(items, dealias(item))
	}
	return items
}

// exactly returns the values of a mapping that has these settings and no others.
func exactly(node *yaml.Node, names ...string) ([]*yaml.Node, bool) {
	if node.Kind != yaml.MappingNode || len(node.Content) != 2*len(names) {
		return nil, false
	}
	values := make([]*yaml.Node, len(names))
	for setting := range slices.Chunk(node.Content, 2) {
		if i := slices.Index(names, setting[0].Value); i >= 0 {
			values[i] = dealias(setting[1])
		}
	}
	return values, !slices.Contains(values, nil)
}

// A FirmwareRule is a [vstd.FirmwareRule] as the trust file spells it.
type FirmwareRule struct {
	Digests   []entry.Hash `yaml:"digests"`
	Withdrawn []string     `yaml:"withdrawn"`
}

// An HMACKeySource is HMAC keys, or the name of the file that holds them.
type HMACKeySource struct {
	File string
	Keys vstd.HMACKeys
}

// UnmarshalYAML reads a file name or the keys themselves.
func (s *HMACKeySource) UnmarshalYAML(node *yaml.Node) (err error) {
	if node.Kind == yaml.ScalarNode {
		return node.Decode(&s.File)
	}
	s.Keys, err = parseHMACKeys(node)
	return err
}

// LoadHMACKeys reads a JSON or YAML file that maps each key id to {hex, owner}.
// Its errors never quote a secret.
func LoadHMACKeys(path string) (vstd.HMACKeys, error) {
	text, err := textfile.Read(path, 64<<20)
	if err != nil {
		return nil, err
	}
	node := new(yaml.Node)
	if object, notJSON := canon.Parse(text); notJSON == nil {
		node = asYAML(object) // A YAML parser refuses JSON's surrogate pairs.
	} else if err = yaml.Unmarshal(text, node); len(node.Content) == 1 {
		node = node.Content[0]
	}
	var keys vstd.HMACKeys
	if err == nil {
		keys, err = parseHMACKeys(node)
	}
	if err != nil {
		return nil, fmt.Errorf("HMAC key file %s: %w", path, err)
	}
	return keys, nil
}

func asYAML(v canon.Value) *yaml.Node {
	if v.Kind == canon.String {
		return &yaml.Node{Kind: yaml.ScalarNode, Value: v.Text}
	}
	node := new(yaml.Node)
	if v.Kind == canon.Object {
		node.Kind = yaml.MappingNode
		for _, member := range v.Items {
			node.Content = append(node.Content, &yaml.Node{Value: member.Name}, asYAML(member))
		}
	}
	return node
}

func parseHMACKeys(node *yaml.Node) (vstd.HMACKeys, error) {
	if node.Kind != yaml.MappingNode {
		return nil, errors.New(`HMAC keys are written {"KEY ID": {"hex": "SECRET", "owner": "DEVICE OR PROVIDER"}}`)
	}
	keys := vstd.HMACKeys{}
	for item := range slices.Chunk(node.Content, 2) {
		id := item[0].Value
		settings, ok := exactly(dealias(item[1]), "hex", "owner")
		if !ok || settings[1].Kind != yaml.ScalarNode || isEmpty(settings[1]) {
			return nil, fmt.Errorf(`key %.100q needs exactly "hex" and "owner", the device or provider that signs with it`, id)
		}
		secret, err := hex.DecodeString(strings.TrimSpace(settings[0].Value))
		if err != nil || len(secret) == 0 {
			return nil, fmt.Errorf(`the "hex" of key %.100q is not bytes in hex`, id)
		}
		if _, repeated := keys[id]; repeated {
			return nil, fmt.Errorf("key %.100q is given twice", id)
		}
		keys[id] = vstd.HMACKey{Secret: secret, Owner: settings[1].Value}
	}
	return keys, nil
}

// vstdVerifier returns a verifier with the trust file's HMAC keys and firmware policy.
func (t *Trust) vstdVerifier() (v *vstd.Verifier, err error) {
	v = &vstd.Verifier{Keys: t.HMACKeys.Keys, Firmware: vstd.FirmwarePolicy{}}
	for component, written := range t.Firmware {
		if len(written.Digests)+len(written.Withdrawn) == 0 {
			return nil, fmt.Errorf("the firmware policy for %.100q has neither digests nor withdrawn versions", component)
		}
		rule := vstd.FirmwareRule{Withdrawn: written.Withdrawn}
		for _, digest := range written.Digests {
			rule.Digests = append(rule.Digests, vstd.Digest(digest))
		}
		v.Firmware[component] = rule
	}
	if t.HMACKeys.File != "" {
		v.Keys, err = LoadHMACKeys(t.Path(t.HMACKeys.File))
	}
	return v, err
}
