package config

import (
	"reflect"
	"strings"
)

// ChangedKeys returns the top-level keys whose values differ in next.
func (f *File) ChangedKeys(next *File) (keys []string) {
	before, after := reflect.ValueOf(*f), reflect.ValueOf(*next)
	for i := range before.NumField() {
		key, _, _ := strings.Cut(before.Type().Field(i).Tag.Get("json"), ",")
		if !reflect.DeepEqual(before.Field(i).Interface(), after.Field(i).Interface()) {
			keys = append(keys, key)
		}
	}
	return keys
}
