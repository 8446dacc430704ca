package history

import "github.com/anchord/anchord/log/entry"

// A Walker reads a list backwards. It returns, in log order, up to limit entries
// of a key's list that end with the one at index last.
type Walker func(key Key, last uint64, limit int) ([]Item, error)

// Answer returns the lists of a lookup: the keys', then those of the keys they lead
// to, while there is room. Each asked key has an equal share of what is left, so
// that a flood in one list takes nothing from the others.
func Answer(keys []Key, prove func(Key) (proof *MapProof, last uint64), walk Walker) ([]List, error) {
	var q keyQueue
	for _, key := range keys {
		q.push(key)
	}
	var lists []List
	for room, asked := MaxEntries, len(q.keys); len(lists) < min(len(q.keys), MaxLists) && room > 0; {
		key := q.keys[len(lists)]
		proof, last := prove(key)
		list := List{Key: key, Proof: proof}
		share := room / max(asked-len(lists), 1)
		if key.Kind != Pair || len(lists) >= asked {
			share = (share + 1) / 2 // Leave room for what follows.
		}
		if limit := min(proof.CountOf(key), uint64(share)); limit > 0 {
			var err error
			if list.Entries, err = walk(key, last, int(limit)); err != nil {
				return nil, err
			}
		}
		lists, room = append(lists, list), room-len(list.Entries)
		q.pushLeads(&list, nil)
	}
	return lists, nil
}

// A keyQueue takes each key once.
type keyQueue struct {
	keys []Key
	seen map[Key]bool
}

func (q *keyQueue) push(key Key) {
	if q.seen == nil {
		q.seen = map[Key]bool{}
	}
	if !q.seen[key] {
		q.seen[key], q.keys = true, append(q.keys, key)
	}
}

// pushLeads adds the keys that a list leads to and that follow, unless nil, accepts.
func (q *keyQueue) pushLeads(list *List, follow func(Key) bool) {
	if list.Key.Kind == Pair {
		return
	}
	for _, item := range list.Entries {
		leaf, err := entry.Parse(item.Leaf)
		if err != nil {
			continue // Verify reports it.
		}
		for _, lead := range list.Key.leads(&leaf) {
			if follow == nil || follow(lead) {
				q.push(lead)
			}
		}
	}
}
