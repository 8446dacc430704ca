// Package s3 is the scale-out back end: Tessera's AWS driver, on any S3 store and
// MySQL, which any number of front ends can share.
//
// Tessera numbers entries in MySQL, and once a second writes their tiles and a
// checkpoint to the public bucket. This package adds the private archive, the
// table that finds duplicates, the tokens, and readers for all of it.
// docs/scale-out.md describes the layout.
package s3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/go-sql-driver/mysql"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/anchord/anchord/log/store"
)

// Config says where one log is stored.
type Config struct {
	// Endpoint is the URL of a store that is not Amazon's.
	Endpoint string `yaml:"endpoint" env:"ENDPOINT"`
	Region   string `yaml:"region" env:"REGION"`
	// Bucket holds only what anyone may read, and ArchiveBucket what they may not.
	Bucket        string `yaml:"bucket" env:"BUCKET"`
	ArchiveBucket string `yaml:"archive_bucket" env:"ARCHIVE_BUCKET"`
	Prefix        string `yaml:"prefix" env:"PREFIX"`
	// Without AccessKey, the AWS SDK finds credentials in its usual places.
	AccessKey string `yaml:"access_key" env:"ACCESS_KEY"`
	SecretKey string `yaml:"secret_key" env:"SECRET_KEY"`
	MySQL     string `yaml:"mysql" env:"MYSQL"`
}

// Check refuses settings that cannot be meant. Its errors quote no secret.
func (c *Config) Check() error {
	endpoint, badEndpoint := url.Parse(c.Endpoint)
	dsn, badDSN := mysql.ParseDSN(c.MySQL)
	switch {
	case c.Bucket == "" || c.ArchiveBucket == "" || c.MySQL == "":
		return errors.New("s3 needs bucket, archive_bucket and mysql")
	case c.Bucket == c.ArchiveBucket:
		return errors.New("s3.archive_bucket must not be s3.bucket, which anyone may be allowed to read")
	case c.Endpoint != "" && (badEndpoint != nil || endpoint.Host == "" || endpoint.User != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https"):
		return errors.New("s3.endpoint is not an http or https URL without credentials")
	case c.prefix() != "" && !fs.ValidPath(c.prefix()):
		return fmt.Errorf("s3.prefix %q is not a plain path, such as logs/main", c.Prefix)
	case (c.AccessKey == "") != (c.SecretKey == ""):
		return errors.New("s3.access_key and s3.secret_key must be given together")
	case badDSN != nil || dsn.DBName == "" || dsn.Net != "tcp" && dsn.Net != "unix" || strings.HasPrefix(c.MySQL, "mysql://"):
		return errors.New("s3.mysql is not of the form USER:PASSWORD@tcp(HOST:PORT)/DATABASE")
	}
	return nil
}

func (c *Config) prefix() string { return strings.Trim(c.Prefix, "/") }

// String names the place, with no secret.
func (c Config) String() string { return strings.TrimSuffix("s3://"+c.Bucket+"/"+c.prefix(), "/") }

// patience bounds one exchange with MySQL or S3.
const patience = 5 * time.Second

// ErrDamaged marks storage that contradicts itself.
var ErrDamaged = errors.New("the stored log is damaged")

func unavailable(what string, err error) error {
	if err == nil || errors.Is(err, store.ErrUnavailable) {
		return err
	}
	return fmt.Errorf("%w: %s: %w", store.ErrUnavailable, what, err)
}

// A Store is one front end's view of the shared log. It implements [store.Backend].
type Store struct {
	config          Config
	sdk             aws.Config
	db              *database
	public, archive bucket

	tiles   *lru.Cache[tileID, []byte]
	bundles *lru.Cache[uint64, [][]byte]
	packs   *lru.Cache[packID, pack]

	seenMu sync.Mutex
	seen   progress // The furthest that MySQL has shown.

	// trouble is what the last look at the storage ran into. While it is set, requests fail without waiting.
	trouble atomic.Pointer[error]
	driver  *driver // Nil until Driver is called.
	workers sync.WaitGroup
}

// Connect reaches the storage, which may hold no log yet: see Create, Import and Attach.
func Connect(ctx context.Context, config Config) (_ *Store, err error) {
	if err := config.Check(); err != nil {
		return nil, err
	}
	s := &Store{config: config}
	if s.sdk, err = config.sdk(ctx); err != nil {
		return nil, err
	}
	client := awss3.NewFromConfig(s.sdk, config.adjust)
	s.public, s.archive = bucket{client, config.Bucket, config.prefix()}, bucket{client, config.ArchiveBucket, config.prefix()}
	// These fail only for a size below 1.
	s.tiles, _ = lru.New[tileID, []byte](512)
	s.bundles, _ = lru.New[uint64, [][]byte](256)
	s.packs, _ = lru.New[packID, pack](4)
	if s.db, err = openDatabase(ctx, config.MySQL); err != nil {
		return nil, err
	}
	return s, nil
}

// Open opens the log whose public key is vkey.
func Open(ctx context.Context, config Config, vkey string) (*Store, error) {
	s, err := Connect(ctx, config)
	if err != nil {
		return nil, err
	}
	if err := s.Attach(ctx, vkey); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Store) troubled() error {
	if err := s.trouble.Load(); err != nil {
		return *err
	}
	return nil
}

// Close waits for the commit in progress, and ends every connection to MySQL, Tessera's too.
func (s *Store) Close() error {
	s.workers.Wait()
	return s.db.close()
}
