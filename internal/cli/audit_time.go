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
	for unit, days := range map[string]int{"d": 1, "w": 7} {
		count, found := strings.CutSuffix(s, unit)
		if n, err := strconv.ParseUint(count, 10, 16); found && err == nil {
			return now.AddDate(0, 0, -int(n)*days), nil
		}
	}
	if ago, err := time.ParseDuration(s); err == nil && ago >= 0 {
		return now.Add(-ago), nil
	}
	return time.Time{}, errors.New("give a time (2027-01-02T10:00:00Z), a date (2027-01-02) or a duration (90m, 12h, 7d, 2w)")
}
