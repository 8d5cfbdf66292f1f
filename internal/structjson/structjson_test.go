package structjson

import (
	"errors"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
)

func TestNumbersStayExact(t *testing.T) {
	for text, want := range map[string]any{
		"0": 0.0, "-0.0": 0.0, "0e999": 0.0, "12.50": 12.5, "0.1": 0.1, "-1E2": -100.0, "1e300": 1e300,
		"9007199254740992": 9007199254740992.0, "1000000000000000000": 1e18,
		"9007199254740993": nil, "-9007199254740993": nil, "1152921504606846976": nil, "1152921504606847000": nil,
		"0.12345678901234567890": nil, "1e400": nil, "1e-400": nil,
	} {
		if want == nil {
			want = text
		}
		if s, err := Struct([]byte(text)); err != nil || s.AsMap()["value"] != want {
			t.Errorf("%s became %#v (%v), want %#v", text, s.AsMap()["value"], err, want)
		}
	}
}

func TestPayloadsThatAreNotJSON(t *testing.T) {
	for payload, want := range map[string]string{
		`{"a": "\u0000"}`: `{"a": "\u0000"}`,
		"\"\xff\"":        `{"contentType":"x/y","base64":"Iv8i"}`,
		"1 2":             `{"contentType":"x/y","base64":"MSAy"}`,
	} {
		if got := string(PayloadJSON("x/y", []byte(payload))); got != want {
			t.Errorf("%q became %s", payload, got)
		}
	}
}

func TestLimits(t *testing.T) {
	nested := func(depth int) string {
		return strings.Repeat(`{"a":`, depth) + `"[[\"{{"` + strings.Repeat("}", depth)
	}
	for text, want := range map[string]error{
		nested(MaxDepth): nil, nested(MaxDepth + 1): ErrTooLarge, "[" + strings.Repeat("1,", 400_000) + "1]": ErrTooLarge,
	} {
		if _, err := Struct([]byte(text)); !errors.Is(err, want) {
			t.Errorf("%d bytes: got %v, want %v", len(text), err, want)
		}
	}
}

// Whatever a payload holds, it becomes a Struct that a client with default settings can read, or is too large.
func FuzzStruct(f *testing.F) {
	for _, seed := range []string{``, `null`, `{"a":[1e999,"\ud800",{"":true}]}`, "\xff", `{"a":1,"a":2}`, strings.Repeat("[", 32) + strings.Repeat("]", 32)} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		s, err := Struct(PayloadJSON("", payload))
		if errors.Is(err, ErrTooLarge) {
			return
		}
		wire, marshalErr := proto.Marshal(s)
		if err := errors.Join(err, marshalErr, proto.UnmarshalOptions{RecursionLimit: 99}.Unmarshal(wire, &structpb.Struct{})); err != nil {
			t.Fatal(err)
		}
	})
}
