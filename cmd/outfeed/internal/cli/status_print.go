package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/terminal"
	"github.com/outfeed/outfeed/internal/status"
)

// printStatus writes a table for each part that has any rows.
func printStatus(out io.Writer, s status.Status) error {
	table := terminal.NewTable(out)
	row := func(cells ...any) {
		texts := make([]string, len(cells))
		for i, c := range cells {
			texts[i] = cell(fmt.Sprint(c))
		}
		fmt.Fprintln(table, strings.Join(texts, "\t"))
	}
	header := func(rows int, columns string) {
		if rows > 0 {
			fmt.Fprint(table, "\n"+columns+"\n")
		}
	}
	ago := func(t time.Time) string {
		if t.IsZero() {
			return ""
		}
		return status.Age(s.Time.Sub(t)) + " ago"
	}
	failure := func(text string, at time.Time) string {
		if text == "" {
			return ""
		}
		return ago(at) + ": " + abridge(text, 80)
	}

	row("FEED", "HEALTH", "HEAD", "WAITING")
	row(s.Name, s.Health, s.Head, backlogText(*s.Waiting))

	header(len(s.Types), "TYPE\tFLOOR\tTABLE\tTRIGGERS\tBACKFILL")
	for _, t := range s.Types {
		triggers, backfill := "", t.Backfill
		if t.Table != "" {
			triggers = cmp.Or(abridge(t.Problem, 60), "ok")
		}
		if t.BackfillRows > 0 {
			backfill += fmt.Sprintf(", %d rows", t.BackfillRows)
		}
		row(t.Name, t.Floor, t.Table, triggers, backfill)
	}

	header(len(s.Consumers), "CONSUMER\tTOKEN\tSTATE\tCHECKPOINT\tLAG\tSEEN\tLAST ERROR")
	for _, c := range s.Consumers {
		name, checkpoint, seen := c.Name, strconv.FormatInt(c.Checkpoint, 10), "now"
		if c.Connection {
			name, checkpoint = "connection "+name, fmt.Sprint("sent ", c.LastSent)
		}
		if c.SlowestShard.Count > 1 {
			checkpoint += " in shard " + c.SlowestShard.String()
		}
		if c.Copies == 0 {
			seen = ago(c.Seen)
		}
		row(name, c.Owner, c.State, checkpoint, backlogText(c.Lag), seen, failure(c.LastError, c.LastErrorAt))
	}

	header(len(s.Sources), "SOURCE\tKIND\tSTATE\tSINCE\tLAST ERROR")
	for _, c := range s.Sources {
		row(c.ID, c.Kind, c.State, ago(c.Since), failure(c.LastError, c.LastErrorAt))
	}

	header(len(s.Sinks), "SINK\tKIND\tSTATE\tSINCE\tCHECKPOINT\tLAST ERROR")
	for _, c := range s.Sinks {
		checkpoint := strconv.FormatInt(c.Checkpoint, 10)
		if c.Remote {
			checkpoint += fmt.Sprintf(" of %d, remote", c.Head)
		}
		row(c.ID, c.Kind, c.State, ago(c.Since), checkpoint, failure(c.LastError, c.LastErrorAt))
	}

	replayed := slices.DeleteFunc(slices.Clone(s.Sinks), func(c status.Connector) bool { return c.Replay == nil })
	header(len(replayed), "LAST REPLAY TO\tSTATE\tBEGAN\tPOSITION\tDELIVERED\tREJECTED\tERROR")
	for _, c := range replayed {
		r := c.Replay
		position := strconv.FormatInt(r.Position, 10)
		if r.Until > 0 {
			position += fmt.Sprintf(" of %d", r.Until)
		}
		row(c.ID, r.State, ago(r.Began), position, r.Delivered, r.Rejected, abridge(r.Error, 80))
	}

	mirrors := mirrorsOf(s)
	header(len(mirrors), "MIRROR\tPHASE\tAS OF")
	for _, m := range mirrors {
		asOf := ""
		if !m.AsOf.IsZero() {
			asOf = m.AsOf.UTC().Format(time.RFC3339) + ", " + ago(m.AsOf)
		}
		row(m.name, m.Phase, asOf)
	}

	owing := slices.DeleteFunc(slices.Clone(s.Consumers), func(c status.Consumer) bool { return c.PendingErasure == 0 })
	header(len(owing), "YET TO PASS AN ERASURE\tTOKEN\tCHECKPOINT\tMUST REACH")
	for _, c := range owing {
		row(c.Name, c.Owner, c.Checkpoint, c.PendingErasure)
	}

	header(len(s.DeadLetters), "DEAD LETTERS OF\tCOUNT")
	for _, l := range s.DeadLetters {
		row(l.Consumer, l.Count)
	}

	header(len(s.Alerts), "ALERT\tCAUSE")
	for _, alert := range s.Alerts {
		row(alert.Severity, strings.Replace(alert.Kind, "dead_letters", "consumer", 1)+" "+alert.Name+" "+alert.Message)
	}
	return table.Flush()
}

type namedCopy struct {
	name string
	status.Copy
}

// mirrorsOf lists a sink of this feed once, though it is a consumer too.
func mirrorsOf(s status.Status) (mirrors []namedCopy) {
	local := map[string]bool{}
	for _, c := range s.Sinks {
		if c.Copy.Phase != "" {
			local[c.ID] = !c.Remote
			mirrors = append(mirrors, namedCopy{c.ID, c.Copy})
		}
	}
	for _, c := range s.Consumers {
		if c.Copy.Phase != "" && (c.Owner != "" || !local[c.Name]) {
			mirrors = append(mirrors, namedCopy{c.Name, c.Copy})
		}
	}
	return mirrors
}

func backlogText(b status.Backlog) string {
	if b.Events == 0 && !b.More {
		return "0"
	}
	return status.Events(b) + ", " + status.Age(b.Age())
}

// abridge keeps a table narrow. The alerts and the JSON have the whole text.
func abridge(text string, most int) string {
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most-1]) + "…"
	}
	return text
}
