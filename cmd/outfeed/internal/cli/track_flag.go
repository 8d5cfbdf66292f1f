package cli

import (
	"errors"
	"slices"
	"strings"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
)

const trackOptions = ":type=NAME:columns=A,B:tenant=COLUMN:soft_delete=COLUMN:history=true:backfill=false"

// parseTracks reads the values of --track. Columns stays nil unless it is given.
func parseTracks(values []string) ([]config.Track, error) {
	var tracks []config.Track
	for i, value := range values {
		track, err := parseTrack(value)
		if err != nil {
			// The value is not shown, since it may be a URL that lacks its --db.
			return nil, usageError("--track number %d: %v; want TABLE, then any of %s", i+1, err, trackOptions)
		}
		if slices.ContainsFunc(tracks, func(t config.Track) bool { return t.Type == track.Type }) {
			return nil, usageError("--track: two tables would have the type %q; give one another with :type=NAME", track.Type)
		}
		tracks = append(tracks, track)
	}
	return tracks, nil
}

func parseTrack(value string) (config.Track, error) {
	parts := strings.Split(value, ":")
	name := parts[0]
	track := config.Track{Table: name, Type: name[strings.LastIndex(name, ".")+1:]}
	if track.Type == "" {
		return track, errors.New("the table's name is missing")
	}
	seen := map[string]bool{}
	for _, option := range parts[1:] {
		key, value, _ := strings.Cut(option, "=")
		isBool := value == "true" || value == "false"
		switch {
		case value == "" || seen[key]:
			return track, errors.New("an option is repeated or has no value")
		case key == "type":
			track.Type = value
		case key == "columns":
			track.Columns = strings.Split(value, ",")
		case key == "tenant":
			track.Tenant = value
		case key == "soft_delete":
			track.SoftDelete = value
		case key == "history" && isBool:
			track.History = value == "true"
		case key == "backfill" && isBool:
			track.Backfill = new(value == "true")
		default:
			return track, errors.New("an option is not understood")
		}
		seen[key] = true
	}
	return track, nil
}
