// Package canon is the one JSON reader for signed evidence, and writes what it
// read in the three canonical spellings that signers use: WCM, VSTD and TRACE.
//
// It refuses what would let two programs read one file differently: duplicate
// names, invalid UTF-8 and unpaired surrogates. Numbers keep their literal.
package canon

import (
	"slices"
	"strconv"
	"strings"
)

// Kind is a value's JSON type.
type Kind uint8

// The JSON types. Absent is the kind of a member that is not there.
const (
	Absent Kind = iota
	Null
	Bool
	Number
	String
	Array
	Object
)

func (k Kind) String() string {
	return [...]string{"missing", "null", "a boolean", "a number", "a string", "an array", "an object"}[k]
}

// A Value is a JSON value.
type Value struct {
	Kind Kind
	// Name is set on the members of an object.
	Name string
	// Text is a string's content, or the literal of a number, boolean or null.
	Text string
	// Items are an array's elements, or an object's members sorted by name.
	Items []Value
}

// NewNull returns null.
func NewNull() Value { return Value{Kind: Null, Text: "null"} }

// NewBool returns a boolean.
func NewBool(b bool) Value { return Value{Kind: Bool, Text: strconv.FormatBool(b)} }

// NewUint returns an integer.
func NewUint(n uint64) Value { return Value{Kind: Number, Text: strconv.FormatUint(n, 10)} }

// NewString returns a string.
func NewString(s string) Value { return Value{Kind: String, Text: s} }

// NewArray returns an array.
func NewArray(items ...Value) Value { return Value{Kind: Array, Items: items} }

// NewObject returns an object of members made with Named, whose names must differ.
func NewObject(members ...Value) Value {
	sortByName(members)
	return Value{Kind: Object, Items: members}
}

// sortByName sorts an object of usual size in place, where slices.SortFunc would
// copy both members for each comparison.
func sortByName(members []Value) {
	if len(members) > len(scratch{}) {
		slices.SortFunc(members, func(a, b Value) int { return strings.Compare(a.Name, b.Name) })
		return
	}
	for i := 1; i < len(members); i++ {
		member, at := members[i], i
		for ; at > 0 && before(member.Name, members[at-1].Name); at-- {
			members[at] = members[at-1]
		}
		members[at] = member
	}
}

func before(a, b string) bool {
	if a != "" && b != "" && a[0] != b[0] {
		return a[0] < b[0]
	}
	return a < b
}

// Named returns v as an object member.
func (v Value) Named(name string) Value {
	v.Name = name
	return v
}

// Get returns the named member; its kind is Absent if v has none.
func (v Value) Get(name string) Value {
	return *v.Member(name)
}

// Member is Get without a copy. The caller must not change the result.
func (v *Value) Member(name string) *Value {
	if v.Kind == Object {
		for i := range v.Items {
			if v.Items[i].Name == name {
				return &v.Items[i]
			}
		}
	}
	return &Value{Name: name}
}

// Without returns a copy of an object that lacks the named member.
func (v Value) Without(name string) Value {
	v.Items = slices.DeleteFunc(slices.Clone(v.Items), func(member Value) bool { return member.Name == name })
	return v
}

// With returns a copy of an object in which the named member is value.
func (v Value) With(name string, value Value) Value {
	return NewObject(append(v.Without(name).Items, value.Named(name))...).Named(v.Name)
}

// IsInteger reports whether v is a number written with no fraction or exponent.
func (v Value) IsInteger() bool { return v.Kind == Number && !strings.ContainsAny(v.Text, ".eE") }

// Uint returns the value of an integer from 0 to 2^64-1.
func (v Value) Uint() (n uint64, ok bool) {
	n, err := strconv.ParseUint(v.Text, 10, 64)
	return n, v.Kind == Number && (err == nil || v.Text == "-0")
}
