// Package acceptance tests Outfeed from outside: consumers in other languages, the ways to install it,
// and databases that earlier releases wrote.
package acceptance
