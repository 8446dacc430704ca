// Package s3test runs MariaDB and SeaweedFS on loopback, for tests and the benchmark.
package s3test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/anchord/anchord/log/s3"
)

// Programs are what Start needs on PATH.
var Programs = []string{"mariadb-install-db", "mariadbd", "weed"}

// Every log gets a prefix of its own in these two buckets, since SeaweedFS is slow to make one.
const (
	bucket        = "public"
	archiveBucket = "archive"
)

// Servers are one MariaDB and one SeaweedFS, which any number of logs can share.
type Servers struct {
	MariaDB, SeaweedFS *Daemon
	// SQL and S3 have every right.
	SQL *sql.DB
	S3  *awss3.Client

	dsn     string
	config  s3.Config
	sockets []string // SeaweedFS makes them outside its directory.
}

// Start runs both with their data in dir, and waits until they take writes.
func Start(ctx context.Context, dir string) (_ *Servers, err error) {
	// Static credentials already keep the AWS SDK from asking; this holds for the programs started later too.
	if err := os.Setenv("AWS_EC2_METADATA_DISABLED", "true"); err != nil {
		return nil, err
	}
	s := new(Servers)
	if err := errors.Join(s.prepareSeaweedFS(filepath.Join(dir, "seaweedfs")), s.prepareMariaDB(filepath.Join(dir, "mariadb"))); err != nil {
		return nil, err
	}
	seaweed := make(chan error)
	go func() { seaweed <- s.SeaweedFS.Start(ctx) }()
	if err := errors.Join(s.MariaDB.Start(ctx), <-seaweed); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Servers) prepareMariaDB(dir string) error {
	me, err := user.Current()
	if err != nil {
		return err
	}
	port := freePort()
	s.dsn = fmt.Sprintf("root@tcp(127.0.0.1:%d)/", port)
	if s.SQL, err = sql.Open("mysql", s.dsn); err != nil {
		return err
	}
	common := []string{"--no-defaults", "--datadir=" + dir, "--user=" + me.Username, "--skip-name-resolve"}
	s.MariaDB = &Daemon{
		dir:   dir,
		setUp: append(append([]string{"mariadb-install-db"}, common...), "--auth-root-authentication-method=normal", "--skip-test-db"),
		command: append(append([]string{"mariadbd"}, common...), "--bind-address=127.0.0.1", fmt.Sprint("--port=", port),
			"--socket=socket", "--max-connections=1000", "--innodb-buffer-pool-size=512M"),
		ready: s.SQL.PingContext,
	}
	return os.MkdirAll(dir, 0o700)
}

func (s *Servers) prepareSeaweedFS(dir string) error {
	command := []string{
		"weed", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
		"-master.electionTimeout=1s", "-master.volumeSizeLimitMB=1024", "-volume.max=64", "-volume.minFreeSpace=10MiB", "-volume.preStopSeconds=0",
		"-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.localSocket=s3.socket", "-filer.localSocket=filer.socket",
	}
	var port int
	for _, part := range []string{"master", "volume", "filer", "s3"} {
		grpc := freePort()
		port, s.sockets = freePort(), append(s.sockets, fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%d.sock", part, grpc))
		command = append(command, fmt.Sprintf("-%s.port=%d", part, port), fmt.Sprintf("-%s.port.grpc=%d", part, grpc))
	}
	s.config = s3.Config{
		Endpoint: fmt.Sprint("http://127.0.0.1:", port), Region: "us-east-1", Bucket: bucket, ArchiveBucket: archiveBucket,
		AccessKey: "anchord", SecretKey: rand.Text(),
	}
	s.S3 = awss3.New(awss3.Options{
		BaseEndpoint: &s.config.Endpoint, Region: s.config.Region, UsePathStyle: true, RetryMaxAttempts: 1,
		Credentials: credentials.NewStaticCredentialsProvider(s.config.AccessKey, s.config.SecretKey, ""),
	})
	s.SeaweedFS = &Daemon{dir: dir, command: command, ready: s.writeToBuckets}
	identities := fmt.Appendf(nil, `{"identities": [
		{"name": "anonymous", "actions": ["Read:%s"]},
		{"name": "anchord", "actions": ["Admin", "Read", "Write", "List"], "credentials": [{"accessKey": %q, "secretKey": %q}]}]}`,
		bucket, s.config.AccessKey, s.config.SecretKey)
	return errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, "s3.json"), identities, 0o600))
}

func (s *Servers) writeToBuckets(ctx context.Context) error {
	for _, name := range []string{bucket, archiveBucket} {
		_, _ = s.S3.CreateBucket(ctx, &awss3.CreateBucketInput{Bucket: &name}) // It may exist; the write tells.
		probe := &awss3.PutObjectInput{Bucket: &name, Key: new("probe"), Body: strings.NewReader(time.Now().String())}
		if _, err := s.S3.PutObject(ctx, probe); err != nil {
			return err
		}
	}
	return nil
}

// NewStorage returns an empty place for one log. Its prefix is also its database's name.
func (s *Servers) NewStorage(ctx context.Context) (s3.Config, error) {
	config := s.config
	config.Prefix = "log_" + strings.ToLower(rand.Text()[:10])
	config.MySQL = s.dsn + config.Prefix
	_, err := s.SQL.ExecContext(ctx, "CREATE DATABASE "+config.Prefix)
	return config, err
}

// Bytes returns how much a log has in one of its buckets.
func (s *Servers) Bytes(ctx context.Context, config s3.Config, bucket string) (total int64, _ error) {
	for pages := awss3.NewListObjectsV2Paginator(s.S3, &awss3.ListObjectsV2Input{Bucket: &bucket, Prefix: new(config.Prefix + "/")}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return 0, err
		}
		for _, object := range page.Contents {
			total += *object.Size
		}
	}
	return total, nil
}

// Close kills both servers.
func (s *Servers) Close() {
	_ = s.SQL.Close()
	s.MariaDB.Kill()
	s.SeaweedFS.Kill()
	for _, socket := range s.sockets {
		_ = os.Remove(socket)
	}
}
