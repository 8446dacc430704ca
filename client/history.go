package client

import (
	"cmp"
	"context"
	"errors"

	"github.com/anchord/anchord/log/history"
)

// MaxHistoryEntries is about the most entries that one lookup gathers. A list
// that would go past it is left unanswered.
const MaxHistoryEntries = 4 << 20

// History gathers, under one seal and page by page, the lists of the keys and of
// the keys that they lead to and follow accepts (nil accepts all). It verifies
// nothing: call [history.History.Verify]. If a later page fails, it returns the
// error together with what it has.
func (c *Client) History(ctx context.Context, follow func(history.Key) bool, keys ...history.Key) (*history.History, error) {
	return c.collector(ctx, follow, nil).Collect(keys...)
}

// ExtendHistory adds the lists of more keys to a history, under its own seal.
func (c *Client) ExtendHistory(ctx context.Context, h *history.History, keys ...history.Key) error {
	if h.Seal == nil || len(keys) == 0 {
		return nil
	}
	more, err := c.collector(ctx, nil, &h.Seal.Index).Collect(keys...)
	if more != nil {
		err = errors.Join(err, h.Merge(more))
	}
	return err
}

func (c *Client) collector(ctx context.Context, follow func(history.Key) bool, seal *uint64) history.Collector {
	return history.Collector{Limit: MaxHistoryEntries, Follow: follow, Fetch: func(q history.Query) (*history.History, error) {
		q.Seal = cmp.Or(q.Seal, seal)
		data, err := c.do(ctx, request{path: "/v1/history?" + q.Encode(), limit: history.MaxResponseSize})
		if err != nil {
			return nil, err
		}
		return history.Parse(data)
	}}
}
