package config

import (
	"encoding"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/internal/check"
)

// decoder fills Go values from nodes. Unlike a YAML library's, it goes on after
// an error, so that one run reports them all.
type decoder struct {
	origin      string
	kinds       []connector.Kind
	problems    Problems
	undecoded   []string          // paths
	substituted map[string]string // a value, and the reference that gave it

	read     size
	errors   int
	tooLarge bool
}

var (
	plainKey = regexp.MustCompile(`^[A-Za-z_][\w-]{0,39}$`)
	keyPath  = regexp.MustCompile(`^[a-z_]+(\.\w+|\[\d+\])*$`)
)

func (d *decoder) decode(at place, v reflect.Value) {
	if d.stopped() {
		return
	}
	if at.shape == broken {
		d.undecoded = append(d.undecoded, at.path)
		return
	}
	_, textual := v.Addr().Interface().(encoding.TextUnmarshaler)
	switch kind := v.Kind(); {
	case kind == reflect.Pointer:
		fresh := reflect.New(v.Type().Elem())
		if !v.IsNil() {
			fresh.Elem().Set(v.Elem()) // a kind's defaults are shared
		}
		v.Set(fresh)
		d.decode(at, fresh.Elem())
	case kind == reflect.Interface: // a kind's config, which decodeKind fills
	case kind == reflect.Struct && !textual:
		d.decodeStruct(at, v)
	case kind == reflect.Slice && !textual:
		d.decodeList(at, v)
	case v.Type() == reflect.TypeFor[connector.Mapping]():
		if d.expect(at, mapping) && at.shape == mapping {
			v.Set(reflect.ValueOf(d.decodeFree(at)))
		}
	case kind == reflect.Map:
		d.decodeMap(at, v)
	default:
		d.decodeScalar(at, v)
	}
}

func (d *decoder) expect(at place, want shape) bool {
	if at.shape != want && at.shape != null {
		d.fail(at, "want %s, not %s", want, at.shape)
		return false
	}
	return true
}

func (d *decoder) decodeStruct(at place, v reflect.Value) {
	if !d.expect(at, mapping) {
		return
	}
	var keys []string
	for _, field := range reflect.VisibleFields(v.Type()) {
		key, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if key == "" || key == "-" {
			continue
		}
		keys = append(keys, key)
		if at.get(key) != nil {
			d.decode(at.child(key), v.FieldByIndex(field.Index))
		} else if !strings.Contains(options, "omit") {
			d.fail(at.child(key), "is required")
		}
	}
	for _, child := range at.children {
		if slices.Contains(keys, child.key) {
			continue
		}
		// A lost space or a stray comma turns part of a secret into a key with no value.
		if plainKey.MatchString(child.key) && child.shape != null {
			d.add(at.child(child.key), "unknown key; the keys here are "+strings.Join(keys, ", "), false)
		} else {
			d.add(place{child, at.path}, "unknown key on this line; the keys here are "+strings.Join(keys, ", "), false)
		}
	}
	if d.stopped() { // validation needs the whole value
		return
	}
	switch v.Interface().(type) {
	case connector.Source:
		d.decodeKind(at, v, connector.SourceRole)
	case connector.Sink:
		d.decodeKind(at, v, connector.SinkRole)
	}
	if section, ok := v.Addr().Interface().(interface{ Validate() error }); ok && !d.stopped() {
		d.report(section.Validate(), at)
	}
}

func (d *decoder) decodeKind(at place, entry reflect.Value, role connector.Role) {
	name := entry.FieldByName("Kind").String()
	kind, err := connector.FindKind(d.kinds, role, name)
	if err != nil {
		if name != "" {
			d.fail(at.child("kind"), "%v", err)
		}
		return
	}
	config := reflect.New(reflect.TypeOf(kind.Defaults)).Elem()
	config.Set(reflect.ValueOf(kind.Defaults))
	d.decode(at.child("config"), config)
	if d.stopped() {
		return
	}
	entry.FieldByName("Config").Set(config)
	switch entry := entry.Interface().(type) {
	case connector.Source:
		err = kind.CheckSource(entry)
	case connector.Sink:
		err = kind.CheckSink(entry)
	}
	d.report(err, at.child("config"), at)
}

// decodeList leaves an empty list non-nil, so that validation can tell it from none.
func (d *decoder) decodeList(at place, v reflect.Value) {
	if at.shape == scalar && v.Type() == reflect.TypeFor[check.OneOrMore]() {
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		d.decode(at, v.Index(0))
	} else if d.expect(at, list) {
		v.Set(reflect.MakeSlice(v.Type(), len(at.children), len(at.children)))
		for i := range at.children {
			d.decode(at.item(i), v.Index(i))
		}
	}
}

func (d *decoder) decodeMap(at place, v reflect.Value) {
	if !d.expect(at, mapping) {
		return
	}
	v.Set(reflect.MakeMap(v.Type()))
	for _, child := range at.children {
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		d.decode(place{&node{shape: scalar, line: child.line, text: child.key}, at.path}, key)
		d.decode(at.child(child.key), value)
		v.SetMapIndex(key, value)
	}
}

func (d *decoder) decodeScalar(at place, v reflect.Value) {
	if !d.expect(at, scalar) {
		return
	}
	text := at.text
	if at.origin == "" {
		var err error
		if text, err = substitute(text, d.lookup); err != nil {
			for _, err := range check.Flatten(err) {
				d.fail(at, "%v", err)
			}
			return
		}
	}
	// An empty token or address is far more often an accident than a wish for the default.
	if text == "" {
		d.fail(at, "is empty")
	} else if problem := setScalar(v, text); problem != "" {
		d.fail(at, "%s", problem)
	}
}

func (d *decoder) lookup(scheme, name string) (string, error) {
	if d.stopped() {
		return "", nil
	}
	value, err := lookup(scheme, name)
	d.grow(0, size{bytes: len(value)})
	if len(value) >= 6 { // hiding shorter ones would garble the words of messages
		if d.substituted == nil {
			d.substituted = map[string]string{}
		}
		d.substituted[value] = "${" + scheme + ":" + name + "}"
	}
	return value, err
}

// setScalar returns what is wrong with text, without quoting it, or "".
func setScalar(v reflect.Value, text string) string {
	switch target := v.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		if err := target.UnmarshalText([]byte(text)); err != nil {
			return err.Error()
		}
		return ""
	case *time.Duration:
		if *target, _ = time.ParseDuration(text); *target <= 0 {
			return "want a duration above zero, such as 500ms, 90s or 168h (the largest unit is h)"
		}
		return ""
	}
	switch {
	case v.Kind() == reflect.String:
		v.SetString(text)
	case v.Kind() == reflect.Bool:
		v.SetBool(strings.EqualFold(text, "true"))
		if !v.Bool() && !strings.EqualFold(text, "false") {
			return "want true or false"
		}
	case v.CanInt(), v.CanUint():
		n, err := strconv.ParseUint(text, 10, v.Type().Bits()-1)
		if err != nil {
			return "want a whole number from 0 to " + strconv.FormatUint(1<<(v.Type().Bits()-1)-1, 10) + ", in plain digits"
		}
		v.Set(reflect.ValueOf(n).Convert(v.Type()))
	case v.CanFloat():
		n, err := strconv.ParseFloat(text, 64)
		if err != nil || n-n != 0 {
			return "want a number, such as 0.25"
		}
		v.SetFloat(n)
	default:
		return "cannot be set from a file"
	}
	return ""
}
