package eventjson

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestAppendAgreesWithTheTagsAndATerminalOnlyDisplaysIt(t *testing.T) {
	text := rapid.OneOf(rapid.String(), rapid.StringOf(rapid.RuneFrom([]rune("a <\"\\\n\x1b\x7f\u009b\u202e\u2028é😀"))))
	var enc Encoder
	rapid.Check(t, func(t *rapid.T) {
		// Every field is drawn, so that a new one fails here until Append writes it.
		var e Event
		for field, value := range reflect.ValueOf(&e).Elem().Fields() {
			switch into := value.Addr().Interface().(type) {
			case *int64:
				*into = rapid.Int64().Draw(t, field.Name)
			case *bool:
				*into = rapid.Bool().Draw(t, field.Name)
			case *string:
				*into = text.Draw(t, field.Name) + rapid.SampledFrom([]string{"", "\xff"}).Draw(t, "end")
			case *[]byte:
				*into = rapid.SliceOf(rapid.Byte()).Draw(t, field.Name)
			case *Time:
				*into = Time(time.UnixMicro(rapid.Int64Range(-1e15, 1e16).Draw(t, field.Name)))
			case *[]string:
				*into = rapid.SliceOfN(text, 0, 3).Draw(t, field.Name)
			case *map[string]string:
				*into = rapid.MapOfN(text, text, 0, 3).Draw(t, field.Name)
			case *json.RawMessage:
				if rapid.Bool().Draw(t, field.Name) {
					*into, _ = json.MarshalIndent([]any{text.Draw(t, "inner"), json.Number("9007199254740993.10")}, "", "\t")
				}
			default:
				t.Fatalf("nothing draws a %s", field.Type)
			}
		}
		line := enc.Append(nil, &e)
		stock, err := json.Marshal(e)
		if err != nil {
			t.Fatal(err)
		}
		got, want := decode(t, line), decode(t, stock)
		stamp := time.Time(e.Time).UTC().Format("2006-01-02T15:04:05.000000Z")
		if got["time"] != stamp || !reflect.DeepEqual(got, want) || bytes.ContainsFunc(line, SteersTerminal) {
			t.Fatalf("got  %s\nwant %s", line, stock)
		}
	})
}

func decode(t *rapid.T, text []byte) (object map[string]any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&object); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return object
}

func TestOnlyJSONInUTF8StaysAsItIs(t *testing.T) {
	const start = `{"id":0,"time":"2026-03-01T08:30:00.000000Z","entity_type":"","entity_id":"","event_type":"","tenant_id":"","transaction_id":0`
	for payload, want := range map[string]string{
		``:                `}`,
		`{"\" \\": 1.10}`: `,"payload":{"\" \\":1.10}}`,
		`{`:               `,"payload_base64":"ew=="}`,
		"\"\xff\"":        `,"payload_base64":"Iv8i"}`,
	} {
		e := Event{Time: Time(time.Date(2026, 3, 1, 9, 30, 0, 0, time.FixedZone("", 3600)))}
		e.SetPayload([]byte(payload))
		if got := string(new(Encoder).Append(nil, &e)); got != start+want {
			t.Errorf("%q became %s", payload, got)
		}
	}
}
