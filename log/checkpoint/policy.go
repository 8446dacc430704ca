package checkpoint

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/anchord/anchord/internal/textfile"
)

const (
	// MaxPolicySize bounds a policy file.
	MaxPolicySize  = 1 << 20
	maxDefinitions = 1000
)

// A Policy says which logs to believe and which witnesses must have cosigned
// (c2sp.org/tlog-policy). Treat it as read-only; it is then safe for concurrent use.
//
// It departs from the spec in two ways: it takes any line ends and a byte order
// mark, and a group's threshold counts keys that share a key name as one witness.
type Policy struct {
	Logs      []Log
	Witnesses []Witness
	quorum    *group   // Nil under `quorum none`.
	rules     []string // The witness, group and quorum lines.
}

// A Log is a key that is trusted for an origin.
type Log struct {
	Origin string
	Key    Key
	URL    string // May be empty.
}

// A Witness is one key of a witness.
type Witness struct {
	Name string // The policy's name for it.
	Key  Key
	URL  string // May be empty.
}

// ParsePolicy reads a policy file. It may have no log line: such a policy can
// serve a log operator, but verifies nothing until WithLog completes it.
func ParsePolicy(file []byte) (*Policy, error) {
	if len(file) > MaxPolicySize {
		return nil, fmt.Errorf("the policy is longer than %d bytes", MaxPolicySize)
	}
	p := policyParser{Policy: new(Policy), named: map[string]*group{}, members: map[string]bool{}}
	if err := EachLine(file, p.line); err != nil {
		return nil, err
	}
	if !p.sawQuorum {
		return nil, errors.New("the policy has no quorum line; end it with `quorum NAME`, or `quorum none` to require no witness")
	}
	return p.Policy, nil
}

// EachLine calls use with the fields of each line that is neither blank nor a
// comment, in a file saved in any usual way, and puts the line's number on an error.
func EachLine(file []byte, use func(fields []string) error) error {
	text, err := textfile.Decode(file)
	if err != nil {
		return err
	}
	number := 0
	for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n", "\t", " ").Replace(string(text))) {
		number++
		fields := strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\n' })
		if strings.ContainsFunc(line, func(r rune) bool { return (r < ' ' && r != '\n') || r == 0x7f }) {
			err = errors.New("it holds a control character; save the file as UTF-8 text")
		} else if len(fields) > 0 && fields[0][0] != '#' {
			err = use(fields)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	return nil
}

// WithLog returns a policy with the same witnesses and quorum whose only log is
// the given one. On a nil policy the quorum is none. The URL may be empty.
func (p *Policy) WithLog(vkey, logURL string) (*Policy, error) {
	rules := []string{"quorum none"}
	if p != nil {
		rules = p.rules
	}
	if strings.ContainsAny(vkey+logURL, " \t\r\n") {
		return nil, errors.New("a log's vkey and URL cannot hold white space")
	}
	return ParsePolicy(fmt.Appendf(nil, "log %s %s\n%s\n", vkey, logURL, strings.Join(rules, "\n")))
}

// Marshal writes the policy without its comments.
func (p *Policy) Marshal() []byte {
	var lines []string
	for _, log := range p.Logs {
		lines = append(lines, strings.TrimSuffix("log "+log.Key.String()+" "+log.URL, " "))
	}
	return []byte(strings.Join(append(lines, p.rules...), "\n") + "\n")
}

type policyParser struct {
	*Policy
	named     map[string]*group
	members   map[string]bool
	sawQuorum bool
}

func (p *policyParser) line(fields []string) error {
	keyword, args := fields[0], fields[1:]
	if len(p.Logs)+len(p.named) >= maxDefinitions && keyword != "quorum" {
		return fmt.Errorf("more than %d logs, witnesses and groups", maxDefinitions)
	}
	if keyword == "log" {
		return p.log(args)
	}
	p.rules = append(p.rules, strings.Join(fields, " "))
	switch keyword {
	case "witness":
		return p.witness(args)
	case "group":
		return p.group(args)
	case "quorum":
		return p.setQuorum(args)
	}
	if strings.HasPrefix(keyword, "PRIVATE+KEY+") {
		return errors.New("this is a private key, not a policy")
	}
	return fmt.Errorf("%.40q is not log, witness, group or quorum", keyword)
}

func (p *policyParser) log(args []string) error {
	if len(args) < 1 || len(args) > 2 {
		return errors.New("want `log VKEY [URL]`")
	}
	key, err := ParseLogKey(args[0])
	if err != nil {
		return err
	}
	if slices.ContainsFunc(p.Logs, func(l Log) bool { return l.Key.public == key.public }) {
		return errors.New("an earlier log has the same public key")
	}
	address, err := optionalURL(args[1:])
	p.Logs = append(p.Logs, Log{key.Name, key, address})
	return err
}

func (p *policyParser) witness(args []string) error {
	if len(args) < 2 || len(args) > 3 {
		return errors.New("want `witness NAME VKEY [URL]`")
	}
	key, err := parseWitnessKey(args[1])
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(p.Witnesses, func(w Witness) bool { return w.Key.public == key.public }); i >= 0 {
		return fmt.Errorf("witness %.60q has the same public key, which would count twice", p.Witnesses[i].Name)
	}
	address, err := optionalURL(args[2:])
	if err != nil {
		return err
	}
	p.Witnesses = append(p.Witnesses, Witness{args[0], key, address})
	return p.define(args[0], &group{witness: len(p.Witnesses) - 1, keyName: key.Name})
}

func (p *policyParser) group(args []string) error {
	if len(args) < 3 {
		return errors.New("want `group NAME all|any|NUMBER MEMBER...`")
	}
	name, threshold, g := args[0], args[1], new(group)
	for _, memberName := range args[2:] {
		member, err := p.lookUp(memberName)
		if err != nil {
			return err
		}
		if p.members[memberName] {
			return fmt.Errorf("%.60q is already a member of a group, and would count twice", memberName)
		}
		p.members[memberName] = true
		g.add(member, threshold != "all")
	}
	switch threshold {
	case "all":
		g.threshold = len(g.members)
	case "any":
		g.threshold = 1
	default:
		g.threshold, _ = strconv.Atoi(threshold)
	}
	if g.threshold < 1 || g.threshold > len(g.members) {
		return fmt.Errorf("the threshold %.20q is not all, any or a number from 1 to %d (keys with one key name count as one member)", threshold, len(g.members))
	}
	return p.define(name, g)
}

func (p *policyParser) setQuorum(args []string) (err error) {
	if len(args) != 1 || p.sawQuorum {
		return errors.New("want exactly one `quorum NAME|none` line")
	}
	p.sawQuorum = true
	if args[0] != "none" {
		p.quorum, err = p.lookUp(args[0])
	}
	return err
}

func (p *policyParser) define(name string, g *group) error {
	if name == "none" || p.named[name] != nil {
		return fmt.Errorf("the name %.60q is taken", name)
	}
	p.named[name] = g
	return nil
}

func (p *policyParser) lookUp(name string) (*group, error) {
	if p.named[name] == nil {
		return nil, fmt.Errorf("no earlier line defines %.60q", name)
	}
	return p.named[name], nil
}

func optionalURL(args []string) (string, error) {
	if len(args) == 0 {
		return "", nil
	}
	if u, err := url.Parse(args[0]); err != nil || u.Scheme == "" || (u.Host == "" && u.Path == "") {
		return "", fmt.Errorf("%.100q is not a URL such as https://example.com/", args[0])
	}
	return args[0], nil
}
