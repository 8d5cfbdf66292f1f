package publish

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/outfeed/outfeed/connector/ingest"
	ingestv1 "github.com/outfeed/outfeed/proto/thadam/ingest/v1"
)

// line is a line that is not blank: a request, or why there is none.
type line struct {
	number int
	// read is about how many bytes of the input end with this line.
	read    int64
	request *ingestv1.PublishRequest
	refusal error
}

var (
	// documentStart is the first line of an indented document, or of an array of records.
	documentStart = regexp.MustCompile(`^(\{$|\[\s*($|\{))`)
	errDocument   = errors.New("the input is one JSON document, not a value per line; convert it with jq -c . or, for an array, jq -c '.[]'")
)

type countingReader struct {
	io.Reader
	n int64
}

func (r *countingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.n += int64(n)
	return n, err
}

// read sends the input's lines until it or ctx ends.
func (j Job) read(ctx context.Context, input io.Reader, lines chan<- line) error {
	counted := &countingReader{Reader: input}
	text := bufio.NewReaderSize(transform.NewReader(counted, unicode.BOMOverride(transform.Nop)), ingest.MaxMessageBytesLimit+len("\r\n"))
	for number, first := 1, true; ; number++ {
		l := line{number: number}
		content, err := text.ReadSlice('\n')
		for errors.Is(err, bufio.ErrBufferFull) {
			if first && documentStart.Match(content) {
				return errDocument
			}
			l.refusal, first = fmt.Errorf("the line is longer than %d bytes, the largest payload that the feed stores", ingest.MaxMessageBytesLimit), false
			content, err = text.ReadSlice('\n')
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		content = bytes.TrimSpace(content)
		if first && documentStart.Match(content) {
			return errDocument
		}
		first = first && len(content) == 0
		if (len(content) > 0 || l.refusal != nil) && number >= j.FromLine {
			if l.read = counted.n; l.refusal == nil {
				l.request, l.refusal = j.request(content)
			}
			select {
			case lines <- l:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if err != nil {
			return nil
		}
	}
}

func (j Job) request(content []byte) (*ingestv1.PublishRequest, error) {
	if !utf8.Valid(content) { // json.Valid lets that pass
		return nil, errors.New("not JSON: invalid UTF-8")
	}
	if !json.Valid(content) {
		return nil, fmt.Errorf("not JSON: %w", json.Unmarshal(content, new(json.RawMessage)))
	}
	request := &ingestv1.PublishRequest{Stream: j.Stream, Payload: bytes.Clone(content), ContentType: "application/json", Attributes: map[string]string{}}
	maps.Copy(request.Attributes, j.Attributes)
	for _, name := range slices.Sorted(maps.Keys(j.AttributePaths)) {
		value, err := valueAt(content, j.AttributePaths[name])
		if err == nil {
			request.Attributes[name] = value
		} else if j.Attributes[name] == "" {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return request, nil
}

// valueAt returns the string, number or boolean at a dotted path. A number keeps its digits.
func valueAt(value json.RawMessage, path string) (string, error) {
	for key := range strings.SplitSeq(path, ".") {
		var object map[string]json.RawMessage
		if json.Unmarshal(value, &object) != nil {
			return "", fmt.Errorf("there is no object in which to look for %q", key)
		}
		if value = object[key]; value == nil {
			return "", fmt.Errorf("there is no key %q; the keys are %.200s", key, strings.Join(slices.Sorted(maps.Keys(object)), ", "))
		}
	}
	var text string
	switch {
	case value[0] == '{', value[0] == '[':
		return "", fmt.Errorf("%s is not a single value", path)
	case json.Unmarshal(value, &text) != nil:
		return string(value), nil
	case text == "":
		return "", fmt.Errorf("%s is null or empty", path)
	case hasLoneSurrogate(value):
		return "", fmt.Errorf("%s has half of a surrogate pair", path)
	}
	return text, nil
}

// escape matches each escape of a JSON string. Its group is a surrogate without its other half.
var escape = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)|\\.`)

// hasLoneSurrogate finds what decoding turns into U+FFFD, which would make different ids and keys the same.
func hasLoneSurrogate(value json.RawMessage) bool {
	return slices.ContainsFunc(escape.FindAllSubmatch(value, -1), func(match [][]byte) bool { return match[1] != nil })
}
