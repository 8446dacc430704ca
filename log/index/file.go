package index

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/internal/sqlitedb"
	"github.com/anchord/anchord/log/history"
)

var format = sqlitedb.Format{Name: "index", ID: 0x616e6369, Version: 1, Rebuildable: true, Schema: `
	CREATE TABLE head (id INTEGER PRIMARY KEY CHECK (id = 0), json TEXT NOT NULL, crc INTEGER NOT NULL);
	-- Each of these is one stream of bytes. lists and rest make a saved history.Map.
	CREATE TABLE lists (id INTEGER PRIMARY KEY, data BLOB NOT NULL);
	CREATE TABLE rest (id INTEGER PRIMARY KEY, data BLOB NOT NULL);
	CREATE TABLE links (id INTEGER PRIMARY KEY, data BLOB NOT NULL);
	-- The seals that cover more than every seal before them.
	CREATE TABLE seals (size INTEGER PRIMARY KEY, entry INTEGER NOT NULL)`,
}

var errDamaged = errors.New("the index file is damaged")

// A file is an index as of its last save.
type file struct {
	db   *sql.DB
	head head
}

// head is written last in each save, and vouches for all the rest.
type head struct {
	Size   uint64
	Root   tlog.Hash
	Tally  tally
	Latest *uint64 // The index of the latest seal.

	ListRecords                           int // Superseded ones included.
	ListsCRC, RestCRC, LinksCRC, SealsCRC checksum
}

func (h *head) read(queryRow func(string, ...any) *sql.Row) error {
	var text []byte
	var crc uint32
	err := queryRow(`SELECT json, crc FROM head`).Scan(&text, &crc)
	if err == nil && (crc != crc32.ChecksumIEEE(text) || json.Unmarshal(text, h) != nil) {
		return errDamaged
	}
	return err
}

// A checksum is the CRC-32 of all that was written to it. Unlike hash.Hash32 it can be stored and resumed.
type checksum uint32

func (c *checksum) Write(data []byte) (int, error) {
	*c = checksum(crc32.Update(uint32(*c), crc32.IEEETable, data))
	return len(data), nil
}

func (c *checksum) addSeal(row sealRow) { _, _ = fmt.Fprintln(c, row.size, row.index) }

// contents is what a file holds besides its head.
type contents struct {
	m        *history.Map
	links    *links
	newSeals []sealRow
}

// save appends what changed since the last save, in one transaction.
func (f *file) save(ctx context.Context, next head, c contents) (err error) {
	tx, err := f.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // It fails only after Commit.
	since, stale := f.head.Size, `DELETE FROM rest`
	next.LinksCRC, next.SealsCRC = f.head.LinksCRC, f.head.SealsCRC
	if f.head.ListRecords > c.m.Keys()*3/2 {
		since, stale = 0, stale+`; DELETE FROM lists`
	} else {
		next.ListsCRC, next.ListRecords = f.head.ListsCRC, f.head.ListRecords
	}
	if _, err := tx.ExecContext(ctx, stale); err != nil {
		return err
	}
	changed, err := c.m.SaveLists(io.MultiWriter(rowWriter{tx, "lists"}, &next.ListsCRC), since)
	if err != nil {
		return err
	}
	next.ListRecords += changed
	if err := c.m.SaveRest(io.MultiWriter(rowWriter{tx, "rest"}, &next.RestCRC)); err != nil {
		return err
	}
	if err := c.links.save(io.MultiWriter(rowWriter{tx, "links"}, &next.LinksCRC), f.head.Size); err != nil {
		return err
	}
	for _, row := range c.newSeals {
		if _, err := tx.Exec(`INSERT INTO seals VALUES (?, ?)`, row.size, row.index); err != nil {
			return err
		}
		next.SealsCRC.addSeal(row)
	}
	text, err := json.Marshal(next)
	if err != nil {
		return err
	}
	if _, err := tx.Exec(`REPLACE INTO head VALUES (0, ?, ?)`, string(text), crc32.ChecksumIEEE(text)); err != nil {
		return err
	}
	if err = tx.Commit(); err == nil {
		f.head = next
	}
	return err
}

// A rowWriter makes each write a row.
type rowWriter struct {
	tx    *sql.Tx
	table string
}

func (w rowWriter) Write(data []byte) (int, error) {
	_, err := w.tx.Exec(`INSERT INTO `+w.table+` (data) VALUES (?)`, data)
	return len(data), err
}

// load reads the last save. If there was none, the map is nil.
func (f *file) load(ctx context.Context) (c contents, err error) {
	tx, err := f.db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return c, err
	}
	defer tx.Rollback() //nolint:errcheck // Nothing was written.
	if err = f.head.read(tx.QueryRow); errors.Is(err, sql.ErrNoRows) {
		return c, requireEmpty(tx)
	} else if err != nil {
		return c, err
	}
	got := f.head
	got.ListsCRC, got.RestCRC, got.LinksCRC, got.SealsCRC = 0, 0, 0, 0
	c.links = new(links)
	saved, pipe := io.Pipe() // So that reading the file overlaps with building the map.
	done := make(chan error)
	go func() {
		err := copyRows(tx, "lists", io.MultiWriter(&got.ListsCRC, pipe))
		if err == nil {
			err = copyRows(tx, "rest", io.MultiWriter(&got.RestCRC, pipe))
		}
		pipe.CloseWithError(err)
		done <- errors.Join(err, copyRows(tx, "links", io.MultiWriter(&got.LinksCRC, c.links)), sumSeals(tx, &got.SealsCRC))
	}()
	c.m, err = history.LoadMap(saved)
	saved.CloseWithError(errDamaged)
	if err = errors.Join(err, <-done); err != nil {
		return contents{}, err
	}
	if root, _ := c.m.TreeRoot(got.Size); got != f.head || root != got.Root || c.m.Size() != got.Size || c.links.len != got.Size {
		return contents{}, errDamaged
	}
	return c, nil
}

func requireEmpty(tx *sql.Tx) error {
	var rows int
	err := tx.QueryRow(`SELECT (SELECT count(*) FROM lists) + (SELECT count(*) FROM rest) +
		(SELECT count(*) FROM links) + (SELECT count(*) FROM seals)`).Scan(&rows)
	if rows > 0 {
		return errDamaged
	}
	return err
}

func eachRow(tx *sql.Tx, query string, take func() error, columns ...any) error {
	rows, err := tx.Query(query)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(columns...); err != nil {
			return err
		}
		if err := take(); err != nil {
			return err
		}
	}
	return rows.Err()
}

func copyRows(tx *sql.Tx, table string, w io.Writer) error {
	var data sql.RawBytes
	return eachRow(tx, `SELECT data FROM `+table+` ORDER BY id`, func() error {
		_, err := w.Write(data)
		return err
	}, &data)
}

func sumSeals(tx *sql.Tx, sum *checksum) error {
	var row sealRow
	return eachRow(tx, `SELECT size, entry FROM seals ORDER BY size`, func() error {
		sum.addSeal(row)
		return nil
	}, &row.size, &row.index)
}

func (f *file) firstSealBeyond(ctx context.Context, index uint64) (row sealRow, found bool, err error) {
	err = f.db.QueryRowContext(ctx, `SELECT size, entry FROM seals WHERE size > ? ORDER BY size LIMIT 1`, index).Scan(&row.size, &row.index)
	if errors.Is(err, sql.ErrNoRows) {
		return row, false, nil
	}
	return row, err == nil, err
}
