package client

import (
	"context"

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
	fetch := func(q history.Query) (*history.History, error) {
		data, err := c.do(ctx, request{path: "/v1/history?" + q.Encode(), limit: history.MaxResponseSize})
		if err != nil {
			return nil, err
		}
		return history.Parse(data)
	}
	return history.Collector{Fetch: fetch, Limit: MaxHistoryEntries, Follow: follow}.Collect(keys...)
}
