// Does what each line of its input says, for tests/system/golang.c.
package main

/*
static volatile long sink;
__attribute__((noinline)) static void query(void) {
    for (int i = 0; i < 1000000; i++)
        sink += i;
}
static void ask(void) { query(); sink++; }
*/
import "C"

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"time"
)

var sink int
var callers [16]uintptr

// It is too simple to get a frame, so frame pointers alone would miss its caller.
//
//go:noinline
func sum(n int) {
	for i := 0; i < n; i++ {
		sink += i
	}
}

func inner() { sum(20000) }

func middle() {
	inner()
	sink++
}

//go:noinline
func compact() { middle() }

//go:noinline
func inC() { C.ask() }

//go:noinline
func onSystemStack() {
	for i := 0; i < 200; i++ {
		runtime.Callers(0, callers[:])
	}
}

//go:noinline
func inVdso() {
	for i := 0; i < 2000; i++ {
		time.Now()
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_THREAD, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

//go:noinline
func handle(work func()) {
	for end := cpuTime() + 150*time.Millisecond; cpuTime() < end; {
		work()
	}
}

func main() {
	runtime.LockOSThread()
	works := map[string]func(){"go": compact, "c": inC, "system": onSystemStack, "vdso": inVdso}
	fmt.Println("ready")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); fmt.Println("done") {
		if work := works[lines.Text()]; work != nil {
			handle(work)
		}
	}
}
