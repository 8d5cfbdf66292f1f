// Package cli tests the outfeed binary as its users run it. It imports nothing under cmd/.
package cli
