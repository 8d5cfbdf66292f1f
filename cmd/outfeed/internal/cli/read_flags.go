package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// idFlag is an event's id. pflag's own integers would read 010 as octal.
type idFlag int64

func (f *idFlag) Set(text string) error {
	id, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil || id < 0 {
		return errors.New("want an event's id, a whole number from 0")
	}
	*f = idFlag(id)
	return nil
}

func (f *idFlag) String() string { return strconv.FormatInt(int64(*f), 10) }

func (f *idFlag) Type() string { return "int" }

const timeForms = "2026-03-01T09:30:00+01:00, a date or a date and time in UTC, or an age such as 90m or 7d"

// parseTime reads a time as people type it, and as tables and psql print it.
func parseTime(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	if age, err := time.ParseDuration(text); err == nil && age > 0 {
		return now.Add(-age), nil
	}
	if number, ok := strings.CutSuffix(text, "d"); ok {
		if days, err := strconv.ParseUint(number, 10, 16); err == nil {
			return now.Add(-time.Duration(days) * 24 * time.Hour), nil
		}
	}
	iso := strings.ToUpper(strings.Replace(text, " ", "T", 1))
	for _, clock := range []string{"T15:04:05", "T15:04", ""} {
		for _, zone := range []string{"", "Z07:00", "Z0700", "Z07"} {
			if t, err := time.Parse(time.DateOnly+clock+zone, iso); err == nil {
				return t, nil
			}
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time; want %s", text, timeForms)
}
