// Package guides holds the manual to the product: it runs the guides as they are written, follows
// every link, and finds the README's code in what the tests run.
package guides
