package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
)

const trackOptions = ":type=NAME:columns=A,B:exclude=TABLE,TABLE.COLUMN:tenant=COLUMN:soft_delete=COLUMN:changes=true:history=true:backfill=false:where=SQL"

// parseTracks reads the values of --track. Columns stays nil unless it is given.
func parseTracks(values []string) ([]config.Track, error) {
	var tracks []config.Track
	for i, value := range values {
		track, err := parseTrack(value)
		if err != nil {
			// The value is not shown, since it may be a URL that lacks its --db.
			return nil, usageError("--track number %d: %v; want TABLE, then any of %s", i+1, err, trackOptions)
		}
		switch twice := slices.ContainsFunc(tracks, track.Same); {
		case twice && track.IsPattern():
			return nil, usageError("--track: the pattern %q is given twice", track.Table)
		case twice:
			return nil, usageError("--track: two tables would have the type %q; give one another with :type=NAME", track.Type)
		}
		tracks = append(tracks, track)
	}
	return tracks, nil
}

func parseTrack(value string) (config.Track, error) {
	// The condition comes last, since SQL has colons of its own.
	value, where, filtered := strings.Cut(value, ":where=")
	parts := strings.Split(value, ":")
	name := parts[0]
	track := config.Track{Table: name}
	ownName := name[strings.LastIndex(name, ".")+1:]
	if ownName == "" {
		return track, errors.New("the table's name is missing")
	}
	track.Where = where
	if filtered && where == "" {
		return track, errors.New("the where is empty")
	}
	seen := map[string]bool{}
	for i, option := range parts[1:] {
		key, value, _ := strings.Cut(option, "=")
		isBool := value == "true" || value == "false"
		switch {
		case value == "" || seen[key]:
			return track, fmt.Errorf("its option number %d is repeated or has no value", i+1)
		case key == "type":
			track.Type = value
		case key == "columns":
			track.Columns = strings.Split(value, ",")
		case key == "exclude":
			track.Exclude = strings.Split(value, ",")
		case key == "tenant":
			track.Tenant = value
		case key == "soft_delete":
			track.SoftDelete = value
		case key == "changes" && isBool:
			track.Changes = value == "true"
		case key == "history" && isBool:
			track.History = value == "true"
		case key == "backfill" && isBool:
			track.Backfill = new(value == "true")
		default:
			return track, fmt.Errorf("its option number %d is not understood", i+1)
		}
		seen[key] = true
	}
	if track.IsPattern() {
		return track, track.Validate()
	}
	if track.Exclude != nil {
		return track, errors.New("exclude goes with a pattern, which has no type")
	}
	track.Type = cmp.Or(track.Type, ownName)
	return track, nil
}
