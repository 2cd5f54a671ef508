package policy

import (
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// ParseTime reads an ISO 8601 time or date. One without an offset is in zone.
func ParseTime(text string, zone *time.Location) (time.Time, bool) {
	text = strings.Replace(strings.TrimSpace(text), " ", "T", 1)
	for _, clock := range []string{"T15:04:05", "T15:04", ""} {
		for _, offset := range []string{"Z07:00", "Z0700", ""} {
			if t, err := time.ParseInLocation(time.DateOnly+clock+offset, text, zone); err == nil {
				return t, true
			}
		}
	}
	return time.Time{}, false
}

// ParseDuration is [time.ParseDuration] with whole days and weeks, and without a sign.
func ParseDuration(text string) (time.Duration, bool) {
	text = strings.TrimSpace(text)
	for unit, hours := range map[string]uint64{"d": 24, "w": 7 * 24} {
		count, found := strings.CutSuffix(text, unit)
		if n, err := strconv.ParseUint(count, 10, 32); found && err == nil {
			text = strconv.FormatUint(n*hours, 10) + "h"
		}
	}
	d, err := time.ParseDuration(text)
	return d, err == nil && d >= 0
}

func (r *reader) duration(n *yaml.Node) time.Duration {
	d, _ := ParseDuration(n.Value)
	if d <= 0 {
		r.fail(n, "expected a length of time such as 90s, 10m, 12h or 7d, not %s", quote(n.Value))
	}
	return d
}

func (r *reader) durationTo(to *time.Duration) func(*yaml.Node) {
	return func(n *yaml.Node) { *to = r.duration(n) }
}

// instant takes a time without an offset to be in UTC, as `now` is.
func (r *reader) instant(n *yaml.Node) time.Time {
	t, ok := ParseTime(n.Value, time.UTC)
	if !ok {
		r.fail(n, "expected a time such as 2027-01-04T10:00:00Z or 2027-01-04T10:00:00+01:00, not %s", quote(n.Value))
	}
	return t
}
