// Parks goroutines as each line of its input says, for tests/system/goroutines.c.
package main

import (
	"fmt"
	"runtime"
	"sync"
	"time"
)

const holdTime = 830 * time.Millisecond

var ledger sync.Mutex
var sink int
var never = make(chan int)

//go:noinline
func mergePages() {
	for i := 0; i < 200000; i++ {
		sink += i
	}
}

//go:noinline
func compactLedger() {
	for start := time.Now(); time.Since(start) < holdTime; {
		mergePages()
	}
}

//go:noinline
func callAuditor() { time.Sleep(holdTime) }

//go:noinline
func compactForEver() {
	for {
		compactLedger()
	}
}

//go:noinline
func readBalance() {
	ledger.Lock() // The wait.
	ledger.Unlock()
}

//go:noinline
func handleRequest() { readBalance() }

//go:noinline
func keepLedger(work func()) {
	work()
	ledger.Unlock()
}

func serveWhile(work func(), requests int) *sync.WaitGroup {
	var served sync.WaitGroup

	ledger.Lock()
	served.Add(requests)
	for i := 0; i < requests; i++ {
		go func() {
			handleRequest()
			served.Done()
		}()
	}
	go keepLedger(work)
	return &served
}

//go:noinline
func awaitOrder() { <-never }

//go:noinline
func bystander(pause time.Duration) {
	for {
		time.Sleep(pause)
	}
}

// Both colours have frames of the same sizes, so a stack that is read while it changes can look whole.
//
//go:noinline
func red(depth int, turn chan int) {
	if depth > 0 {
		red(depth-1, turn)
	} else {
		<-turn
	}
}

//go:noinline
func blue(depth int, turn chan int) {
	if depth > 0 {
		blue(depth-1, turn)
	} else {
		<-turn
	}
}

// The deep round grows the stack, and the collector shrinks it again.
func changeColours(round int, turn, next chan int) {
	for ; ; round++ {
		if round%20000 == 19999 {
			red(2000, turn)
			runtime.GC()
		} else if round%2 == 0 {
			red(100, turn)
		} else {
			blue(100, turn)
		}
		next <- 0
	}
}

// One turn goes round a ring of goroutines, so at any moment about half are parked in each colour.
func churn(count int) {
	turns := make([]chan int, count)

	for i := range turns {
		turns[i] = make(chan int, 1)
	}
	for i := range turns {
		go changeColours(i, turns[i], turns[(i+1)%count])
	}
	turns[0] <- 0
}

func main() {
	// If all were awake at a snapshot, nothing would tell them from a holder that has moved on.
	go bystander(20 * time.Millisecond)
	go bystander(time.Hour)
	fmt.Println("ready")
	for {
		var way string
		var count int

		if _, err := fmt.Scan(&way, &count); err != nil {
			return
		}
		switch way {
		case "compact":
			serveWhile(compactLedger, count).Wait()
		case "audit":
			serveWhile(callAuditor, count).Wait()
		case "jam":
			serveWhile(compactForEver, count)
		case "park":
			for i := 0; i < count; i++ {
				go awaitOrder()
			}
		case "churn":
			churn(count)
		}
		fmt.Println("done")
	}
}
