package s3

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/anchord/anchord/log/entry"
)

// The tests that need MariaDB and SeaweedFS are in e2e.

func TestCheckNamesTheSettingAndNoSecret(t *testing.T) {
	const secret = "hunter2"
	good := Config{Bucket: "a", ArchiveBucket: "b", Prefix: "/logs/main/", AccessKey: "id", SecretKey: secret, MySQL: "me:" + secret + "@tcp(db:3306)/log"}
	if err := good.Check(); err != nil || fmt.Sprint(good) != "s3://a/logs/main" {
		t.Fatalf("%v: %v", good, err)
	}
	for _, c := range []struct {
		complaint string
		change    func(*Config)
	}{
		{"needs bucket", func(c *Config) { c.ArchiveBucket = "" }},
		{"must not be s3.bucket", func(c *Config) { c.ArchiveBucket = c.Bucket }},
		{"s3.endpoint", func(c *Config) { c.Endpoint = "localhost:8333" }},
		{"s3.endpoint", func(c *Config) { c.Endpoint = "https://id:" + secret + "@store" }},
		{"s3.prefix", func(c *Config) { c.Prefix = "a/../b" }},
		{"together", func(c *Config) { c.AccessKey = "" }},
		{"s3.mysql", func(c *Config) { c.MySQL = "me:" + secret + "@tcp(db:3306)/" }},
		{"s3.mysql", func(c *Config) { c.MySQL = "me:" + secret + "@db/log" }},
		{"s3.mysql", func(c *Config) { c.MySQL = "mysql://me:" + secret + "@db:3306/log" }},
	} {
		config := good
		c.change(&config)
		if err := config.Check(); err == nil || !strings.Contains(err.Error(), c.complaint) || strings.Contains(err.Error(), secret) {
			t.Errorf("want %q, got %v", c.complaint, err)
		}
	}
}

func randomPack(objects int) pack {
	p, random := pack{}, rand.New(rand.NewPCG(1, uint64(objects)))
	for i := range objects {
		p[entry.DomainHash("test", fmt.Sprint(i))] = fmt.Appendf(nil, `{"detail":"%0*d"}`, random.IntN(500), random.Uint64())
	}
	return p
}

func TestAPackIsReadBackWholeOrNotAtAll(t *testing.T) {
	for _, objects := range []int{0, 1, 20} {
		want := randomPack(objects)
		data := want.marshal()
		if got, err := parsePack(data); err != nil || !maps.EqualFunc(got, want, bytes.Equal) {
			t.Fatalf("%d objects: %v", objects, err)
		}
		for at := range data {
			if _, err := parsePack(data[:at]); err == nil {
				t.Fatalf("%d objects: the first %d of %d bytes pass", objects, at, len(data))
			}
			data[at] ^= 1
			if got, err := parsePack(data); err == nil && !maps.EqualFunc(got, want, bytes.Equal) {
				t.Fatalf("%d objects: a flipped bit in byte %d passes", objects, at)
			}
			data[at] ^= 1
		}
	}
}

func FuzzParsePack(f *testing.F) {
	f.Add(append(make([]byte, 32), 0, 0, 0, 2, '{', '}'))
	f.Fuzz(func(t *testing.T, body []byte) {
		if p, err := parsePack(packer().EncodeAll(body, []byte(packHeader))); err == nil {
			if again, err := parsePack(p.marshal()); err != nil || !maps.EqualFunc(again, p, bytes.Equal) {
				t.Fatalf("it does not survive being written again: %v", err)
			}
		}
	})
}

func BenchmarkMarshalPack(b *testing.B) {
	p := randomPack(commitEntries)
	for b.Loop() {
		p.marshal()
	}
}
