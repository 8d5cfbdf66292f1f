package cli

import (
	"context"
	"io"
	"strconv"
	"unicode/utf8"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/terminal"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/eventjson"
)

// eventPrinter is a sink without a checkpoint that writes each batch at once.
type eventPrinter struct {
	out    io.Writer
	format func([]byte, []consumer.Event) []byte
	buffer []byte
}

func (*eventPrinter) Open(context.Context, string) (consumer.Traits, error) {
	return consumer.Traits{}, nil
}

func (*eventPrinter) Load(context.Context, string) (consumer.Checkpoint, error) {
	return consumer.Checkpoint{}, nil
}

func (p *eventPrinter) Apply(_ context.Context, b consumer.Batch) error {
	p.buffer = p.format(p.buffer[:0], b.Events)
	_, err := p.out.Write(p.buffer)
	return consumer.Permanent(err)
}

const tableTime = "2006-01-02T15:04:05.000Z07:00"

// eventTable is a table that never ends, so its columns widen as longer values come.
type eventTable struct {
	state  bool
	widths []int
}

// One long value should not push all later rows apart.
const widestColumn = 40

func (t *eventTable) append(out []byte, events []consumer.Event) []byte {
	var rows [][]string
	if t.widths == nil {
		t.widths = []int{6, 0, 0, 8, 8, 0, 0}
		rows = append(rows, []string{"ID", "TIME", "TYPE", "ENTITY", "EVENT", "TENANT", "STATE"})
	}
	for _, e := range events {
		state := e.State.Status.String()
		if e.State.Status == consumer.StateFound {
			state = string(eventjson.AppendValue(nil, e.State.JSON))
		}
		rows = append(rows, []string{
			strconv.FormatInt(e.ID, 10), e.Time.Format(tableTime), cell(e.EntityType), cell(e.EntityID), cell(e.Type), cell(e.TenantID), state,
		})
	}
	for _, row := range rows {
		for i, text := range row {
			t.widths[i] = max(t.widths[i], min(utf8.RuneCountInString(text), widestColumn))
		}
	}
	for _, row := range rows {
		if !t.state {
			row = row[:len(row)-1]
		}
		for i, text := range row[:len(row)-1] {
			out = append(out, text...)
			for range 2 + max(0, t.widths[i]-utf8.RuneCountInString(text)) {
				out = append(out, ' ')
			}
		}
		out = append(append(out, row[len(row)-1]...), '\n')
	}
	return out
}

// cell is users' text in a table. An empty one is a dash, so that columns can be counted.
func cell(text string) string {
	switch {
	case text == "":
		return "-"
	case eventjson.Plain(text):
		return text
	}
	return terminal.Printable(text)
}
