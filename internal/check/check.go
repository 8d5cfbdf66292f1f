// Package check has the parts from which configurations are validated. Its errors begin with the key at fault.
package check

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// The longest lists that a subscription takes.
const (
	MaxTypes   = 256
	MaxTenants = 1024
)

// OneOrMore is a list of which a configuration file may give a single entry without the brackets.
type OneOrMore []string

// IsWarning reports whether err is from [Warning].
func IsWarning(err error) bool { return errors.As(err, new(warning)) }

// Failures returns err without its warnings.
func Failures(err error) error { return errors.Join(slices.DeleteFunc(Flatten(err), IsWarning)...) }

var plainName = regexp.MustCompile(`^[\pL\pN][\pL\pN_.-]{0,127}$`)

// Name checks the id of a source or a sink, or the name of a partition.
func Name(name string) error {
	if !plainName.MatchString(name) {
		return errors.New("want up to 128 letters, digits, dots, dashes and underscores, beginning with a letter or digit")
	}
	return nil
}

// Warning returns an error that validation reports without failing.
func Warning(format string, args ...any) error { return warning{fmt.Errorf(format, args...)} }

type warning struct{ error }

// Flatten undoes [errors.Join].
func Flatten(err error) []error {
	joined, ok := err.(interface{ Unwrap() []error })
	switch {
	case err == nil:
		return nil
	case !ok || !strings.Contains(err.Error(), "\n") && len(joined.Unwrap()) > 1: // several %w
		return []error{err}
	}
	var errs []error
	for _, err := range joined.Unwrap() {
		errs = append(errs, Flatten(err)...)
	}
	return errs
}

// Loopback checks a HOST:PORT to listen on, and reports whether only this
// machine can reach it. It looks up no name: of names, only localhost counts.
func Loopback(bind string) (bool, error) {
	host, port, err := net.SplitHostPort(bind)
	if err != nil || strings.ContainsAny(host, "/@ ") {
		return false, errors.New("want HOST:PORT, such as 127.0.0.1:7070")
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return false, errors.New("want HOST:PORT, with a port up to 65535")
	}
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || strings.EqualFold(host, "localhost"), nil
}

func ServiceName(name string) error {
	if !protoreflect.FullName(name).IsValid() {
		return errors.New("want a service's full name, such as com.example.EventService")
	}
	return nil
}

// Filter refuses an empty list, which could mean either all or none, and one that no subscription would take.
func Filter(key string, values []string, most int) error {
	if values != nil && len(values) == 0 {
		return errors.New(key + ": is empty; leave the key out to mean all")
	}
	if len(values) > most {
		return fmt.Errorf("%s: has %d entries; the limit is %d", key, len(values), most)
	}
	if slices.ContainsFunc(values, func(v string) bool { return strings.ContainsRune(v, 0) }) {
		return errors.New(key + ": has a NUL character")
	}
	if slices.Contains(values, "*") {
		return errors.New(key + ": has no wildcards; leave the key out to mean all")
	}
	return Unique(key+"[%d]", values, strings.Clone)
}

// Unique reports the items that repeat a value. key has a %d for the index.
func Unique[T any](key string, items []T, value func(T) string) error {
	var errs []error
	seen := map[string]int{}
	for i, item := range items {
		if first, ok := seen[value(item)]; ok && value(item) != "" {
			errs = append(errs, fmt.Errorf(key+": is the same as "+key, i, first))
		} else {
			seen[value(item)] = i
		}
	}
	return errors.Join(errs...)
}

func Under(key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", key, err)
}
