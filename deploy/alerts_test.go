package deploy

import (
	"bytes"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/anchord/anchord/samples"
	"github.com/anchord/anchord/wcm"
)

func (s *sandbox) scrapeTargets() (urls []string) {
	for _, target := range regexp.MustCompile(`"127\.0\.0\.1:(\d+)"`).FindAllStringSubmatch(read(s.t, "prometheus/prometheus.yml"), -1) {
		urls = append(urls, s.url(machine, target[1]))
	}
	return urls
}

// alertSeries returns a pattern for each metric that the rules name, with the label that they select by.
func alertSeries(t *testing.T) (patterns []string) {
	selector := regexp.MustCompile(`(anchord_\w+)(?:\{(\w+)=~?("[^"]*"))?`)
	for _, match := range selector.FindAllStringSubmatch(read(t, "prometheus/alerts.yml"), -1) {
		switch name, label, value := match[1], match[2], match[3]; label {
		case "":
			patterns = append(patterns, name+`[ {]`)
		case "status", "code": // A healthy server answers with others than the rules look for.
			patterns = append(patterns, name+`\{.*\b`+label+`="\d{3}"`)
		default:
			patterns = append(patterns, name+`\{.*\b`+label+`=`+value)
		}
	}
	if len(patterns) == 0 {
		t.Fatal("the rules name no metric")
	}
	return patterns
}

func TestEveryAlertIsTestedAndDocumented(t *testing.T) {
	tests, manual := read(t, "prometheus/alerts_test.yml"), read(t, "../docs/deploy.md")
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(read(t, "prometheus/alerts.yml"), -1) {
		if !strings.Contains(tests, "alertname: "+alert[1]+"\n") || !strings.Contains(manual, "`"+alert[1]+"`") {
			t.Errorf("%s lacks a test or a line in the manual", alert[1])
		}
	}
}

// fork returns a file with two first records of one lease.
func fork(t *testing.T) string {
	var records [][]byte
	for _, began := range []time.Time{time.Now(), time.Now().Add(-time.Minute)} {
		lease := wcm.LeaseWriter{Key: samples.Key("forked"), LeaseID: "forked", WeightsHash: wcm.Digest([32]byte{1}), ManifestHash: wcm.Digest([32]byte{2})}
		record, err := lease.Next(wcm.LeaseStarted, began, "")
		check(t, err)
		records = append(records, record)
	}
	path := filepath.Join(t.TempDir(), "fork.jsonl")
	write(t, path, string(bytes.Join(records, []byte("\n"))))
	return path
}
