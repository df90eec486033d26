package cli

/*
#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
static void return_large_blocks(void) { mallopt(M_MMAP_THRESHOLD, 1 << 20); }
#else
static void return_large_blocks(void) {}
#endif
*/
import "C"

import "runtime/debug"

// memoryLimit is where the garbage collector begins to work harder. It leaves room within 512 MB for the program and the SQL parser.
const memoryLimit = 300 << 20

// limitMemory keeps the process small, however large its scripts are.
func limitMemory(env Env) {
	if env.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(memoryLimit)
	}
	// The parser is written in C. By default, glibc would keep its freed copies of a large statement, once for each thread.
	C.return_large_blocks()
}
