package s3

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"

	"github.com/go-sql-driver/mysql"
)

// The driver would print, in a format of its own, errors that it also returns.
func init() { _ = mysql.SetLogger(new(mysql.NopLogger)) }

const (
	poolSize = 12
	// abandonAfter is when MySQL drops a silent connection, and so frees the locks of a front end that froze or was cut off.
	abandonAfter = 20 * time.Second
)

// A database is a pool of connections to MySQL.
type database struct {
	*sql.DB
	// dsn leads through a dialer of our own. Tessera never closes its pool, but hangUp can.
	dsn, network string
	hangUp       context.CancelFunc
}

// A socket shows the driver its descriptor, by which it notices that MySQL has gone.
type socket interface {
	net.Conn
	syscall.Conn
}

type closableSocket struct {
	socket
	forget func() bool
}

func (c closableSocket) Close() error {
	c.forget()
	return c.socket.Close()
}

func openDatabase(ctx context.Context, dsn string) (*database, error) {
	config, err := mysql.ParseDSN(dsn)
	if err != nil {
		return nil, err
	}
	open, hangUp := context.WithCancel(context.Background())
	db, network := &database{network: "anchord" + rand.Text(), hangUp: hangUp}, config.Net
	mysql.RegisterDialContext(db.network, func(ctx context.Context, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return closableSocket{conn.(socket), context.AfterFunc(open, func() { _ = conn.Close() })}, nil
	})
	config.Net, config.InterpolateParams, config.RejectReadOnly = db.network, true, true
	config.Timeout, config.ReadTimeout, config.WriteTimeout = patience, 3*patience, 3*patience
	if config.Params == nil {
		config.Params = map[string]string{}
	}
	config.Params["wait_timeout"] = fmt.Sprint(abandonAfter.Seconds())
	config.Params["innodb_lock_wait_timeout"] = fmt.Sprint((2 * patience).Seconds())
	db.dsn = config.FormatDSN()
	if db.DB, err = sql.Open("mysql", db.dsn); err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(poolSize)
	db.SetMaxIdleConns(poolSize)
	db.SetConnMaxIdleTime(abandonAfter / 2)
	var flush int
	if err = scan(ctx, db, `SELECT @@innodb_flush_log_at_trx_commit`, nil, &flush); err == nil && flush != 1 && flush != 3 {
		err = fmt.Errorf("MySQL has innodb_flush_log_at_trx_commit=%d, so a crash would lose acknowledged entries: set it to 1", flush)
	}
	if err != nil {
		return nil, errors.Join(err, db.close())
	}
	return db, nil
}

func (db *database) close() error {
	err := db.Close()
	mysql.DeregisterDialContext(db.network)
	db.hangUp()
	return err
}

// A session is the pool or one transaction. Every error that the functions below return wraps store.ErrUnavailable.
type session interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
}

func exec(ctx context.Context, db session, statement string, args ...any) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err := db.ExecContext(ctx, statement, args...)
	return unavailable("MySQL", err)
}

// each reads every row of a query into columns, and calls visit after each.
func each(ctx context.Context, db session, query string, args, columns []any, visit func()) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return unavailable("MySQL", err)
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(columns...); err != nil {
			return unavailable("MySQL", err)
		}
		visit()
	}
	return unavailable("MySQL", rows.Err())
}

// scan reads the one row of a query.
func scan(ctx context.Context, db session, query string, args []any, columns ...any) error {
	missing := unavailable("MySQL", sql.ErrNoRows)
	if err := each(ctx, db, query, args, columns, func() { missing = nil }); err != nil {
		return err
	}
	return missing
}

// isEmpty reports whether a query failed for want of its table or row.
func isEmpty(err error) bool {
	const noSuchTable = 1146
	return errors.Is(err, sql.ErrNoRows) || errors.Is(err, &mysql.MySQLError{Number: noSuchTable})
}

// transact commits what work does, unless it fails.
func (db *database) transact(ctx context.Context, work func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return unavailable("MySQL", err)
	}
	if err := work(tx); err != nil {
		_ = tx.Rollback() // If that fails, the connection is dropped, to the same effect.
		return err
	}
	return unavailable("MySQL", tx.Commit())
}
