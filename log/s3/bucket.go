package s3

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	"github.com/aws/smithy-go/middleware"
)

const (
	// maxObjectSize is above the largest pack, which is one whole request.
	maxObjectSize = 128 << 20
	connections   = 64
)

func (c *Config) sdk(ctx context.Context) (aws.Config, error) {
	// Tessera sets no deadline on a checkpoint's write, during which it holds a lock.
	client := awshttp.NewBuildableClient().WithTimeout(2 * patience).WithTransportOptions(func(t *http.Transport) {
		t.MaxConnsPerHost, t.MaxIdleConnsPerHost = connections, connections
	})
	options := []func(*config.LoadOptions) error{config.WithRegion(c.Region), config.WithHTTPClient(client), config.WithLogger(logging.Nop{})}
	if c.AccessKey != "" {
		options = append(options, config.WithCredentialsProvider(credentials.NewStaticCredentialsProvider(c.AccessKey, c.SecretKey, "")))
	}
	sdk, err := config.LoadDefaultConfig(ctx, options...)
	sdk.Region = cmp.Or(sdk.Region, "us-east-1")
	return sdk, err
}

func (c *Config) adjust(o *awss3.Options) {
	o.Retryer = retry.NewStandard(func(r *retry.StandardOptions) {
		r.RateLimiter = ratelimit.None
		r.Backoff = retry.BackoffDelayerFunc(func(attempt int, _ error) (time.Duration, error) {
			return time.Duration(attempt) * 100 * time.Millisecond, nil
		})
	})
	if c.Endpoint != "" {
		// Other stores know neither bucket subdomains nor, all of them, Amazon's newer checksums.
		o.BaseEndpoint, o.UsePathStyle = &c.Endpoint, true
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	}
}

// adjustForTessera also mends two faults of its driver on the way to the store.
func (c *Config) adjustForTessera(o *awss3.Options) {
	c.adjust(o)
	o.APIOptions = append(o.APIOptions, func(stack *middleware.Stack) error {
		return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("MendTessera", c.mend), middleware.Before)
	})
}

func (c *Config) mend(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
	// Tessera is not told the prefix. It would add it twice when it reads back a tile
	// that it has written before, and so never get past an interrupted integration.
	prefixed := bucket{prefix: c.prefix()}.key
	switch request := in.Parameters.(type) {
	case *awss3.GetObjectInput:
		request.Key = prefixed(*request.Key)
	case *awss3.PutObjectInput:
		request.Key = prefixed(*request.Key)
	case *awss3.ListObjectsV2Input:
		request.Prefix = prefixed(*request.Prefix)
	case *awss3.DeleteObjectsInput:
		// Where a tile was written whole it asks to delete no partial ones, and would stay there if the store refused.
		if len(request.Delete.Objects) == 0 {
			return middleware.InitializeOutput{Result: new(awss3.DeleteObjectsOutput)}, middleware.Metadata{}, nil
		}
	}
	return next.HandleInitialize(ctx, in)
}

// A bucket is the part of an S3 bucket that belongs to this log.
type bucket struct {
	client       *awss3.Client
	name, prefix string
}

func (b bucket) key(name string) *string { return new(path.Join(b.prefix, name)) }

func (b bucket) url(name string) string { return "s3://" + b.name + "/" + *b.key(name) }

func errorCode(err error) string {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return refusal.ErrorCode()
	}
	return ""
}

// get returns an object, or fs.ErrNotExist.
func (b bucket) get(ctx context.Context, name string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	reply, err := b.client.GetObject(ctx, &awss3.GetObjectInput{Bucket: &b.name, Key: b.key(name)})
	if errorCode(err) == "NoSuchKey" {
		return nil, &fs.PathError{Op: "get", Path: b.url(name), Err: fs.ErrNotExist}
	} else if err != nil {
		return nil, unavailable(b.url(name), err)
	}
	defer reply.Body.Close()
	data, err := io.ReadAll(io.LimitReader(reply.Body, maxObjectSize+1))
	if len(data) > maxObjectSize {
		return nil, fmt.Errorf("%w: %s is larger than anything that a log writes", ErrDamaged, b.url(name))
	}
	return data, unavailable(b.url(name), err)
}

// headers are what a CDN passes on to readers of an object.
type headers struct{ contentType, cacheControl string }

var (
	tileHeaders    = headers{"application/octet-stream", "max-age=604800,immutable"}
	textHeaders    = headers{"text/plain; charset=utf-8", "no-cache"}
	privateHeaders = headers{"application/octet-stream", "no-store"}
)

func (b bucket) send(ctx context.Context, name string, data []byte, h headers, ifNoneMatch *string) error {
	_, err := b.client.PutObject(ctx, &awss3.PutObjectInput{
		Bucket: &b.name, Key: b.key(name), Body: bytes.NewReader(data),
		ContentType: &h.contentType, CacheControl: &h.cacheControl, IfNoneMatch: ifNoneMatch,
	})
	return unavailable(b.url(name), err)
}

// put writes an object, replacing any other of that name.
func (b bucket) put(ctx context.Context, name string, data []byte, h headers) error {
	return b.send(ctx, name, data, h, nil)
}

const preconditionFailed = "PreconditionFailed"

// putOnce writes an object that must not exist with other contents.
func (b bucket) putOnce(ctx context.Context, name string, data []byte, h headers) error {
	err := b.send(ctx, name, data, h, new("*"))
	if errorCode(err) != preconditionFailed {
		return err
	}
	existing, err := b.get(ctx, name)
	if err == nil && !bytes.Equal(existing, data) {
		err = fmt.Errorf("%s exists, with other contents", b.url(name))
	}
	return err
}

func (b bucket) remove(ctx context.Context, name string) error {
	_, err := b.client.DeleteObject(ctx, &awss3.DeleteObjectInput{Bucket: &b.name, Key: b.key(name)})
	return unavailable(b.url(name), err)
}
