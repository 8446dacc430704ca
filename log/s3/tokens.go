package s3

import (
	"context"
	"database/sql"
)

// LoadTokens implements ingest.TokenStore.
func (s *Store) LoadTokens(ctx context.Context) (list []byte, err error) {
	if err = s.troubled(); err == nil {
		err = scan(ctx, s.db, `SELECT tokens FROM anchord_log`, nil, &list)
	}
	return list, err
}

// UpdateTokens implements ingest.TokenStore.
func (s *Store) UpdateTokens(ctx context.Context, change func([]byte) ([]byte, error)) error {
	return s.db.transact(ctx, func(tx *sql.Tx) error {
		var list []byte
		err := scan(ctx, tx, `SELECT tokens FROM anchord_log FOR UPDATE`, nil, &list)
		if err == nil {
			list, err = change(list)
		}
		if err != nil {
			return err
		}
		return exec(ctx, tx, `UPDATE anchord_log SET tokens = ?`, list)
	})
}
