package sqldb

import "regexp"

var numbers = regexp.MustCompile(`\d+`)

// Gist is an error's text without its numbers, such as ports, which differ between attempts that fail
// for one reason. A loop logs when the gist changes. That of nil is "".
func Gist(err error) string {
	if err == nil {
		return ""
	}
	return numbers.ReplaceAllString(err.Error(), "0")
}
