// Like incidents.c, with stacks that move and with panics: each line is "WAY MILLISECONDS".
package main

import (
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

func serve(way func(int) int, ms int, done chan<- string) {
	defer func() { done <- fmt.Sprint(recover()) }()
	fmt.Fprintln(os.Stderr, way(ms))
}

func main() {
	ways := map[string]func(int) int{"growing": growing, "panicking": panicking}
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
