package cli_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// publish runs the command on input, and returns "ENTITY PAYLOAD" for each event that it added.
func (s ingestServer) publish(t *testing.T, input string, args ...string) (outcome, []string) {
	t.Helper()
	before := len(s.events())
	cmd := testkit.Command(t, append([]string{"publish", "--addr", s.addr}, args...)...)
	cmd.Stdin = strings.NewReader(input)
	result := finished(testkit.Start(t, cmd))
	var added []string
	for _, e := range s.events()[before:] {
		added = append(added, e.EntityID+" "+string(e.Payload))
	}
	return result, added
}

func TestPublishReadsFilesAsTheyAreSaved(t *testing.T) {
	t.Parallel()
	s := startIngest(t, dbtest.SQLitePath(t), "")
	const a, b = `{"id": 9007199254740993}`, `{"id":"é\ud83d\ude00\\ud83d","n":1.50}`
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(a + "\r\n" + b + "\r\n")
	feedkit.Must(t, err)
	for name, input := range map[string]string{
		"no final newline": a + "\n" + b,
		"CRLF and a BOM":   "\uFEFF" + a + "\r\n" + b + "\r\n",
		"blank and padded": "\n \t\n  " + a + " \n\n" + b + "\n\n",
		"UTF-16":           utf16,
	} {
		result, added := s.publish(t, input, "--attr-from", "entity_id=id")
		if result.expect(t, 0, "published 2, refused 0"); !slices.Equal(added, []string{"9007199254740993 " + a, `é😀\ud83d ` + b}) {
			t.Errorf("%s: published %q", name, added)
		}
	}
	for _, document := range []string{"[\n" + a + ",\n" + b + "\n]", "[" + a + "," + b + "]", "\n{\n\"id\":\n1\n}"} {
		result, _ := s.publish(t, document)
		result.expect(t, 1, "published 0", "one JSON document")
	}
}

func TestPublishLetsABadLineFailAlone(t *testing.T) {
	t.Parallel()
	s := startIngest(t, dbtest.SQLitePath(t), "max_message_bytes: 100,")
	padded := func(n int) string { return `{"id": 0, "pad": "` + strings.Repeat("x", n) + `"}` }
	var input, want, causes []string
	for _, bad := range [][2]string{
		{`{"id": `, "not JSON: unexpected end"},
		{"{\"id\": \"caf\xe9\"}", "not JSON: invalid UTF-8"},
		{`{"ID": 1}`, `entity_id: there is no key "id"; the keys are ID`},
		{`{"id": null}`, "entity_id: id is null or empty"},
		{`{"id": "\u0000"}`, "invalid event: EntityID contains NUL"},
		{`{"id": "a\ud83d"}`, "entity_id: id has half of a surrogate pair"},
		{padded(100), "the payload has 120 bytes"},
		{padded(1500 << 10), "grpc: received message larger than max"},
		{padded(5 << 20), "the line is longer than 2097152 bytes"},
	} {
		good := fmt.Sprintf(`{"id": %d}`, len(want))
		input, want = append(input, bad[0], good), append(want, fmt.Sprint(len(want), " ", good))
		causes = append(causes, fmt.Sprintf("line %d: %s", len(input)-1, bad[1]))
	}
	result, added := s.publish(t, strings.Join(input, "\n"), "--attr-from", "entity_id=id")
	if result.expect(t, exitRefusedLines, append(causes, "published 9, refused 9")...); !slices.Equal(added, want) {
		t.Errorf("published %.500q", added)
	}
}

func TestPublishWaitsForASmallQueueAndCanBeRepeated(t *testing.T) {
	t.Parallel()
	s := startIngest(t, dbtest.SQLitePath(t), "queue_capacity: 16,")
	var input strings.Builder
	var want []string
	for i := range 300 {
		line := fmt.Sprintf(`{"a":{"id":%d}}`, i)
		input.WriteString(line + "\n")
		want = append(want, fmt.Sprint(i, " ", line))
	}
	args := []string{"--attr-from", "entity_id=a.id", "--attr-from", "idempotency_key=a.id"}
	result, later := s.publish(t, input.String(), append(args, "--from-line", "101")...)
	result.expect(t, 0, "published 200")
	result, earlier := s.publish(t, input.String(), args...)
	if result.expect(t, 0, "published 300"); !slices.Equal(append(earlier, later...), want) {
		t.Errorf("published %q, then %q", later, earlier)
	}
}

func TestPublishFollowsAPipeAndSaysWhereToContinue(t *testing.T) {
	t.Parallel()
	s := startIngest(t, dbtest.SQLitePath(t), "")
	runOutfeed(t, "publish", "--addr", s.grpc, testkit.WriteFile(t, "a.jsonl", "{}")).expect(t, 1, "not the feed's address")
	command := testkit.Command(t, "publish", "--addr", s.addr)
	pipe, err := command.StdinPipe()
	feedkit.Must(t, err)
	p := testkit.Start(t, command)
	fmt.Fprintln(pipe, "1\nnot JSON")
	p.WaitFor("line 2: not JSON")
	s.Kill()
	fmt.Fprintln(pipe, "3")
	finished(p).expect(t, 1, "published 1, refused 1", "Unavailable", "--from-line 3")
}

func TestPublishRefusesFlagsThatWouldLoseLines(t *testing.T) {
	t.Parallel()
	runOutfeed(t, "publish", "--attr", "idempotency_key=a").expect(t, exitUsage, "use --attr-from")
	runOutfeed(t, "publish", "--attr", "a").expect(t, exitUsage, "want NAME=VALUE")
	runOutfeed(t, "publish", "--stream", "*").expect(t, exitUsage, "every type")
}
