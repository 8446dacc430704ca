package sqlite

import "database/sql"

// Intercept passes each statement that the store writes with through hook.
func (s *Store) Intercept(hook func(run func() error) error) {
	s.writer.exec = func(statement *sql.Stmt, args ...any) error {
		return hook(func() error { return execute(statement, args...) })
	}
}
