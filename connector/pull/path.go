package pull

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// path leads from a message to a value inside it.
type path []step

// step is a field, or one element of a list or a map.
type step struct {
	field   protoreflect.FieldDescriptor
	element bool
	index   int
	key     protoreflect.MapKey
}

// target describes the value that a step leads to.
func (s step) target() protoreflect.FieldDescriptor {
	if s.element && s.field.IsMap() {
		return s.field.MapValue()
	}
	return s.field
}

// many reports whether a step leads to a whole list or map.
func (s step) many() bool { return !s.element && (s.field.IsList() || s.field.IsMap()) }

func (p path) last() step { return p[len(p)-1] }

var (
	pathSyntax = regexp.MustCompile(`^[^.\[\]]+(\.[^.\[\]]+|\[[^\[\]]+\])*$`)
	pathPart   = regexp.MustCompile(`\[[^\]]+\]|[^.\[\]]+`)
)

// parsePath reads a path such as order.lines[0].sku or labels[region]. Its errors say what exists.
func parsePath(in protoreflect.MessageDescriptor, text string) (path, error) {
	if !pathSyntax.MatchString(text) {
		return nil, fmt.Errorf("want a path such as order.id or lines[0].sku; %s", fieldsOf(in))
	}
	var p path
	for _, part := range pathPart.FindAllString(text, -1) {
		part = strings.Trim(part, "[]")
		// Inside a Struct, a path names keys as it would in the JSON.
		for in != nil && freeForm[in.FullName()] != "" {
			p = append(p, step{field: in.Fields().ByName(freeForm[in.FullName()])})
			in = p.last().field.Message()
		}
		switch {
		case len(p) > 0 && p.last().many():
			if err := p[len(p)-1].pick(part); err != nil {
				return nil, err
			}
		case in == nil:
			return nil, fmt.Errorf("%s is a %s, so it has no field %q", p.last().field.Name(), p.last().target().Kind(), part)
		default:
			field, err := findField(in, part)
			if err != nil {
				return nil, err
			}
			p = append(p, step{field: field})
		}
		in = p.last().target().Message()
	}
	return p, nil
}

var freeForm = map[protoreflect.FullName]protoreflect.Name{"google.protobuf.Value": "struct_value", "google.protobuf.Struct": "fields"}

func (s *step) pick(part string) error {
	s.element = true
	if s.field.IsMap() {
		key, err := parseScalar(s.field.MapKey(), part)
		if err != nil {
			return fmt.Errorf("a key of %s: %w", s.field.Name(), err)
		}
		s.key = key.MapKey()
		return nil
	}
	index, err := strconv.ParseUint(part, 10, 31)
	if err != nil {
		return fmt.Errorf("%s is repeated: pick an element, as in %[1]s[0], or make an event of each with unpack", s.field.Name())
	}
	s.index = int(index)
	return nil
}

// findField takes a field's name as the .proto file or as the JSON spells it.
func findField(in protoreflect.MessageDescriptor, name string) (protoreflect.FieldDescriptor, error) {
	if field := cmp.Or(in.Fields().ByName(protoreflect.Name(name)), in.Fields().ByJSONName(name)); field != nil {
		return field, nil
	}
	return nil, fmt.Errorf("there is no field %q; %s", name, fieldsOf(in))
}

func fieldsOf(m protoreflect.MessageDescriptor) string {
	names := make([]protoreflect.Name, m.Fields().Len())
	for i := range names {
		names[i] = m.Fields().Get(i).Name()
	}
	return fmt.Sprintf("the fields of %s are %s", m.FullName(), joined(names))
}

// get returns an invalid value if something on the way is absent. A plain proto3 scalar never is.
func (p path) get(m protoreflect.Message) protoreflect.Value {
	value := protoreflect.ValueOfMessage(m)
	for _, s := range p {
		if m = value.Message(); s.field.HasPresence() && !m.Has(s.field) {
			return protoreflect.Value{}
		}
		switch value = m.Get(s.field); {
		case !s.element:
		case s.field.IsMap() && value.Map().Has(s.key):
			value = value.Map().Get(s.key)
		case s.field.IsList() && s.index < value.List().Len():
			value = value.List().Get(s.index)
		default:
			return protoreflect.Value{}
		}
	}
	return value
}

// unset reports whether the path ends at a field, rather than an element, that m does not have.
func (p path) unset(m protoreflect.Message) bool {
	if len(p) == 0 || p.last().element {
		return false
	}
	parent := p[:len(p)-1].get(m)
	return !parent.IsValid() || !parent.Message().Has(p.last().field)
}

// set creates the messages on the way, but no element of a list.
func (p path) set(m protoreflect.Message, value protoreflect.Value) error {
	s, rest := p[0], p[1:]
	switch {
	case !s.element && len(rest) == 0:
		m.Set(s.field, value)
	case !s.element:
		return rest.set(m.Mutable(s.field).Message(), value)
	case s.field.IsMap() && len(rest) == 0:
		m.Mutable(s.field).Map().Set(s.key, value)
	case s.field.IsMap():
		return rest.set(m.Mutable(s.field).Map().Mutable(s.key).Message(), value)
	case s.index >= m.Get(s.field).List().Len():
		return fmt.Errorf("the request has no %s[%d]", s.field.Name(), s.index)
	case len(rest) == 0:
		m.Mutable(s.field).List().Set(s.index, value)
	default:
		return rest.set(m.Mutable(s.field).List().Get(s.index).Message(), value)
	}
	return nil
}
