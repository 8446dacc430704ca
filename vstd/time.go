package vstd

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A Timestamp is hashed as written, and parsed only where a rule needs a time.
type Timestamp string

// Time returns the instant, to the microsecond, if the text is an ISO 8601 time with an offset.
func (t Timestamp) Time() (time.Time, bool) {
	instant, ok := parseRFC3339(string(t))
	if !ok {
		instant, ok = parseRFC3339(asRFC3339(string(t)))
	}
	return instant.Add(-time.Duration(instant.Nanosecond() % 1000)), ok
}

// parseRFC3339 also refuses what only Go allows: a one-digit hour, year 0 and an offset of a day.
func parseRFC3339(text string) (time.Time, bool) {
	instant, err := time.Parse(time.RFC3339, text)
	_, offset := instant.Zone()
	return instant, err == nil && text[13] == ':' && instant.Year() > 0 && max(offset, -offset) < 24*60*60
}

var iso8601 = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)^(\d{4})(?:(-\d\d-\d\d|\d{4})|(-W\d\d(?:-[1-7])?|W\d\d[1-7]?))` +
		`.(\d\d(?::\d\d){0,2}|\d{4}|\d{6})([.,]\d+)?(Z|[+-]\d\d(?::?\d\d)?)$`)
})

// asRFC3339 respells the other forms that VSTD's reference takes: no hyphens or
// colons, week dates, any separator, and a clock or offset that stops short.
func asRFC3339(text string) string {
	parts := iso8601().FindStringSubmatch(text)
	if parts == nil {
		return ""
	}
	digits := strings.NewReplacer("-", "", ":", "", "W", "").Replace
	date, clock, zone := parts[1]+digits(parts[2]), digits(parts[4])+"0000", parts[6]
	if week := digits(parts[3]); week != "" {
		year, _ := strconv.Atoi(parts[1])
		number, _ := strconv.Atoi(week[:2])
		weekday, _ := strconv.Atoi(cmp.Or(week[2:], "1"))
		inWeekOne := time.Date(year, time.January, 4, 0, 0, 0, 0, time.UTC)
		day := inWeekOne.AddDate(0, 0, 7*(number-1)+weekday-1-int(inWeekOne.Weekday()+6)%7)
		if isoYear, _ := day.ISOWeek(); isoYear != year {
			return ""
		}
		date = day.Format("20060102")
	}
	if zone != "Z" {
		zone = zone[:3] + ":" + cmp.Or(digits(zone[3:]), "00")
	}
	return fmt.Sprintf("%s-%s-%sT%s:%s:%s%s%s", date[:4], date[4:6], date[6:], clock[:2], clock[2:4], clock[4:6], parts[5], zone)
}
