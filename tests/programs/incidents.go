// Like incidents.c, with stacks that move and with panics: each line is "WAY MILLISECONDS".
package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"runtime"
	"time"
)

//go:noinline
func descend(depth int) int {
	var ballast [128]int

	ballast[depth%len(ballast)] = depth
	if depth == 0 {
		runtime.GC()
		return 0
	}
	return descend(depth-1) + ballast[depth%len(ballast)]
}

//go:noinline
func growing(ms int) int {
	sum := descend(200)
	time.Sleep(time.Duration(ms) * time.Millisecond)
	return sum
}

//go:noinline
func panicking(ms int) int {
	time.Sleep(time.Duration(ms) * time.Millisecond)
	panic("sold out")
}

// The hash is written in assembly, which borrows the frame pointer's register.
//
//go:noinline
func hashing(ms int) int {
	block := make([]byte, 1<<20)

	for i := 0; i < 40; i++ {
		block[0] = sha256.Sum256(block)[0]
	}
	time.Sleep(time.Duration(ms) * time.Millisecond)
	return int(block[0])
}

func serve(way func(int) int, ms int, done chan<- string) {
	defer func() { done <- fmt.Sprint(recover()) }()
	fmt.Fprintln(os.Stderr, way(ms))
}

func main() {
	ways := map[string]func(int) int{"growing": growing, "hashing": hashing, "panicking": panicking}
	done := make(chan string)

	fmt.Println("ready")
	for {
		var way string
		var ms int

		if _, err := fmt.Scan(&way, &ms); err != nil {
			return
		}
		go serve(ways[way], ms, done)
		fmt.Fprintln(os.Stderr, <-done)
		fmt.Println("done")
	}
}
