package kafkasink

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
)

const (
	typeMark      = "{type}"
	maxTopicBytes = 249
	// maxFixedBytes leaves room for a type in a topic's name.
	maxFixedBytes = 200
	wantTopic     = "want up to 249 letters, digits, dots, dashes and underscores, and not two underscores first"
)

var illegal = regexp.MustCompile(`[^a-zA-Z0-9._-]`)

// legalTopic also refuses the names of Kafka's own topics.
func legalTopic(name string) bool {
	return name != "" && name != "." && name != ".." && len(name) <= maxTopicBytes && !illegal.MatchString(name) && !strings.HasPrefix(name, "__")
}

// fit makes any text part of a topic's name. Text that had to change gets a digest, which keeps it apart.
func fit(text string, room int) string {
	if len(text) <= room && !illegal.MatchString(text) && !strings.HasPrefix(text, "_") {
		return text
	}
	sum := sha256.Sum256([]byte(text))
	digest := fmt.Sprintf("-%x", sum[:6])
	legal := strings.TrimLeft(illegal.ReplaceAllString(text, "_"), "_")
	return legal[:min(len(legal), room-len(digest))] + digest
}

func (c Config) topicOf(entityType string) string {
	prefix, suffix, perType := strings.Cut(c.Topic, typeMark)
	if !perType {
		return c.Topic
	}
	return prefix + fit(entityType, maxTopicBytes-len(prefix)-len(suffix)) + suffix
}

func (c Config) checkpointTopic(name string) string {
	const prefix = "_outfeed."
	topic := strings.Replace(c.Topic, typeMark, "TYPE", 1)
	return cmp.Or(c.CheckpointTopic, prefix+fit(topic+"."+name, maxTopicBytes-len(prefix)))
}
