// Package watch holds a value that goroutines can wait on without polling.
package watch

import (
	"context"
	"sync"
)

// A Value is safe for concurrent use. Its zero value holds T's zero value.
type Value[T any] struct {
	mu      sync.Mutex
	value   T
	changed chan struct{}
}

// Load returns the value.
func (v *Value[T]) Load() T {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.value
}

// Update changes the value and wakes everyone who waits.
func (v *Value[T]) Update(change func(*T)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	change(&v.value)
	if v.changed != nil {
		close(v.changed)
		v.changed = nil
	}
}

// Await returns the first value that is ready, or the latest with ctx's error.
func (v *Value[T]) Await(ctx context.Context, ready func(T) bool) (T, error) {
	for {
		v.mu.Lock()
		value := v.value
		if ready(value) {
			v.mu.Unlock()
			return value, nil
		}
		if v.changed == nil {
			v.changed = make(chan struct{})
		}
		changed := v.changed
		v.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return value, ctx.Err()
		}
	}
}
