package s3

import (
	"context"
	"fmt"

	"github.com/anchord/anchord/log/entry"
)

// CheckBundle holds entries against their listings, on which finding duplicates and objects rests.
func (s *Store) CheckBundle(ctx context.Context, entries []entry.Logged) error {
	var listed uint64
	if err := scan(ctx, s.db, `SELECT listed FROM anchord_turn`, nil, &listed); err != nil {
		return err
	}
	rows, err := lookUp(ctx, s.db, digestsOf(entries))
	if err != nil {
		return err
	}
	for _, e := range entries {
		row, ok := rows[e.Object]
		if e.Kind == entry.Seal || ok && row.index == e.Index || !ok && e.Index >= listed {
			continue
		}
		if ok && row.index < e.Index { // Right for an object's second entry.
			if first, err := s.entries(ctx, row.index, row.index+1); err != nil {
				return err
			} else if first[0].Object == e.Object {
				continue
			}
		}
		return fmt.Errorf("%w: MySQL does not list entry %d under its object", ErrDamaged, e.Index)
	}
	return nil
}

// CheckFile demands that MySQL lists no more entries than it has numbered.
func (s *Store) CheckFile(ctx context.Context) error {
	var listed, next uint64
	err := scan(ctx, s.db, `SELECT t.listed, s.next FROM anchord_turn t, SeqCoord s`, nil, &listed, &next)
	if err == nil && listed > next {
		err = fmt.Errorf("%w: MySQL lists %d entries, and has numbered %d", ErrDamaged, listed, next)
	}
	return err
}
