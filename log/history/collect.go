package history

import (
	"cmp"
	"slices"
	"sync"
)

// requestsAtOnce hides the round trips of a lookup that leads to thousands of keys.
const requestsAtOnce = 8

// A Collector turns one lookup into as many requests as its lists need.
type Collector struct {
	// Fetch sends one query and parses its answer. Several calls may run at once.
	Fetch func(Query) (*History, error)
	// Limit is about the most entries to gather. A list that would not fit is left unanswered.
	Limit int
	// Follow says which of the keys that the lookup leads to are worth further
	// requests, such as the pairs of trusted signers. Nil follows all.
	Follow func(Key) bool
}

// Collect gathers, under one seal, the lists of the keys and of the keys that they
// lead to. The pairs among keys come first, so that no flood in another list can
// crowd them out. If a later request fails, it returns the error together with
// what it has, which still verifies.
func (c Collector) Collect(keys ...Key) (*History, error) {
	g := gathering{Collector: c}
	for _, key := range keys {
		g.push(key)
	}
	slices.SortStableFunc(g.keys, func(a, b Key) int { return cmp.Compare(a.Kind, b.Kind) })
	var err error
	if g.history, err = c.Fetch(Query{Keys: slices.Clone(g.keys[:min(len(g.keys), MaxKeys)])}); err != nil {
		return nil, err
	}
	if g.history.Seal == nil {
		return g.history, nil
	}
	g.places = g.history.places()
	g.charge(g.history.Lists)
	for asked := len(g.keys); len(g.keys) > 0 && (asked > 0 || g.Limit > 0); asked-- {
		if err := g.next(); err != nil {
			return g.history, err
		}
	}
	return g.history, nil
}

type gathering struct {
	Collector
	keyQueue
	history *History
	places  map[Key]int
	ahead   int // How many keys at the head of the queue need not be asked for again.
}

func (g *gathering) charge(lists []List) {
	for _, list := range lists {
		g.Limit -= max(len(list.Entries), 1)
	}
}

func (g *gathering) fetch(q Query) ([]List, error) {
	q.Seal = &g.history.Seal.Index
	answer, err := g.Fetch(q)
	if err != nil {
		return nil, err
	}
	if !g.history.sameSeal(answer) {
		return nil, ErrOtherSeal
	}
	return answer.Lists, nil
}

// next completes the list at the head of the queue, and queues what it leads to.
func (g *gathering) next() error {
	key := g.keys[0]
	if _, known := g.places[key]; !known && g.ahead == 0 {
		if err := g.fetchAhead(); err != nil {
			return err
		}
	}
	g.keys, g.ahead = g.keys[1:], max(g.ahead-1, 0)
	place, known := g.places[key]
	if !known {
		g.Limit-- // Like an empty list.
		return nil
	}
	list := &g.history.Lists[place]
	err := g.complete(list)
	g.pushLeads(list, g.Follow)
	return err
}

// fetchAhead asks for the next lists of the queue, and keeps every answer that comes.
func (g *gathering) fetchAhead() error {
	var unknown []Key
	for ; g.ahead < len(g.keys) && len(unknown) < requestsAtOnce*MaxKeys; g.ahead++ {
		if _, known := g.places[g.keys[g.ahead]]; !known {
			unknown = append(unknown, g.keys[g.ahead])
		}
	}
	var answers [requestsAtOnce][]List
	var errs [requestsAtOnce]error
	var fetching sync.WaitGroup
	for i, batch := range slices.Collect(slices.Chunk(unknown, MaxKeys)) {
		fetching.Go(func() { answers[i], errs[i] = g.fetch(Query{Keys: batch}) })
	}
	fetching.Wait()
	for _, lists := range answers {
		g.charge(lists)
		g.history.mergeLists(g.places, lists)
	}
	return cmp.Or(errs[:]...)
}

// complete fetches a list's earlier pages, and joins them once.
func (g *gathering) complete(list *List) error {
	lacking := list.lacking()
	if lacking == 0 || lacking > uint64(max(g.Limit, 0)) || len(list.Entries) == 0 {
		return nil
	}
	runs := [][]Item{list.Entries}
	for run := list.Entries; lacking > 0 && run[0].Index > 0; {
		pages, err := g.fetch(Query{Keys: []Key{list.Key}, Before: run[0].Index})
		if g.charge(pages); err != nil || len(pages) != 1 {
			return err
		}
		// Pages are full, so a log cannot draw a lookup out entry by entry.
		if run = entriesBefore(pages[0].Entries, run); uint64(len(run)) < min(lacking, MaxEntries) {
			return nil
		}
		runs, lacking = append(runs, run), lacking-min(lacking, uint64(len(run)))
	}
	slices.Reverse(runs)
	list.Entries = slices.Concat(runs...)
	return nil
}
