package cli

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

// A timeFlag is a flag whose value parseTime reads.
type timeFlag struct{ t *time.Time }

func (timeFlag) Type() string   { return "TIME" }
func (timeFlag) String() string { return "" }

func (f timeFlag) Set(s string) (err error) {
	*f.t, err = parseTime(s, time.Now())
	return err
}

// parseTime reads a time, a date or a duration before now. Without a zone, it
// is in now's own.
func parseTime(s string, now time.Time) (time.Time, error) {
	s = strings.TrimSpace(s)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, strings.Replace(s, " ", "T", 1), now.Location()); err == nil {
			return t, nil
		}
	}
	if ago, err := parseDuration(s); err == nil {
		return now.Add(-ago), nil
	}
	return time.Time{}, errors.New("give a time (2027-01-02T10:00:00Z), a date (2027-01-02) or a duration (90m, 12h, 7d, 2w)")
}

// A durationFlag is a flag whose value parseDuration reads.
type durationFlag struct{ d *time.Duration }

func (durationFlag) Type() string   { return "DURATION" }
func (durationFlag) String() string { return "" }

func (f durationFlag) Set(s string) (err error) {
	*f.d, err = parseDuration(s)
	return err
}

// parseDuration is [time.ParseDuration] with whole days and weeks, and without a sign.
func parseDuration(s string) (time.Duration, error) {
	for unit, hours := range map[string]uint64{"d": 24, "w": 7 * 24} {
		count, found := strings.CutSuffix(s, unit)
		if n, err := strconv.ParseUint(count, 10, 32); found && err == nil {
			s = strconv.FormatUint(n*hours, 10) + "h"
		}
	}
	d, err := time.ParseDuration(s)
	if err != nil || d < 0 {
		return 0, errors.New("give a duration with its unit, such as 90s, 15m, 12h, 7d or 2w")
	}
	return d, nil
}
