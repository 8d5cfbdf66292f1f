// Package bench measures Outfeed against a reference in the same run, and reports ratios.
//
// Run everything with `make bench`, on a quiet machine, or a part at a smaller size:
//
//	make bench BENCH=Replay SCALE=0.02
//
// Each benchmark runs once, whatever b.N is, and calls report for each of its figures. A missed target
// is printed as a miss and fails nothing; a lost or repeated event fails the benchmark.
//
// The module is separate so that the systems it compares with stay out of the product's go.mod.
package bench
