// The counterpart of mixture.c in Go: growing stacks, defers, panics, closures and interfaces.
package main

import (
	"bufio"
	"fmt"
	"math"
	"math/bits"
	"os"
	"runtime"
	"sync/atomic"
)

type shape interface{ area() float64 }

type square struct{ side float64 }

type record [12]uint64

var shared uint64

//go:noinline
func (s *square) area() float64 { return s.side * s.side }

//go:noinline
func nothing() {}

//go:noinline
func bitsOf(real float64) uint64 { return math.Float64bits(real) }

//go:noinline
func multiplyAdd(a, b, c float64) float64 { return math.FMA(a, b, c) }

//go:noinline
func shift(word uint64, by uint) uint64 { return word >> (by & 63) }

//go:noinline
func divide(a, b uint64) (uint64, uint64) { return a / b, a % b }

//go:noinline
func exchange(word uint64) uint64 { return atomic.SwapUint64(&shared, word) }

//go:noinline
func reversed(from record) (to record) {
	for i, word := range from {
		to[len(to)-1-i] = word
	}
	return
}

//go:noinline
func average(reals ...float64) (sum float64) {
	for _, real := range reals {
		sum += real
	}
	return sum / float64(len(reals))
}

//go:noinline
func fibonacci(n uint64) uint64 {
	if n < 2 {
		return n
	}
	return fibonacci(n-1) + fibonacci(n-2)
}

// On a new goroutine, its frames make the stack move several times.
//
//go:noinline
func descend(depth int) uint64 {
	var ballast [256]uint64

	ballast[depth] = uint64(depth)
	if depth > 0 {
		ballast[0] = descend(depth - 1)
	}
	return ballast[0] + ballast[depth]
}

//go:noinline
func choose(which int, word uint64) uint64 {
	switch which {
	case 0:
		return word + 3
	case 1:
		return bits.RotateLeft64(word, 13)
	case 2:
		return word / 7
	case 3:
		return shift(word, 2)
	case 4:
		return uint64(bits.OnesCount64(word))
	case 5:
		return bitsOf(float64(word))
	case 6:
		return word * word
	case 7:
		return ^word
	}
	return 0
}

//go:noinline
func areaOf(s shape) float64 { return s.area() }

//go:noinline
func adder(amount uint64) func(uint64) uint64 {
	return func(word uint64) uint64 { return word + amount }
}

//go:noinline
func pick(words []uint64, index int) uint64 { return words[index] }

//go:noinline
func recovering(index int) (result uint64) {
	defer func() {
		if recover() != nil {
			result = 99
		}
	}()
	return pick([]uint64{4, 5}, index)
}

//go:noinline
func sendDescent(to chan<- uint64) { to <- descend(12) }

//go:noinline
func runAll() string {
	quotient, remainder := divide(1000003, 17)
	descent := make(chan uint64)

	go sendDescent(descent)
	nothing()
	exchange(13)
	results := []uint64{
		quotient, remainder, exchange(0), <-descent, fibonacci(6), adder(3)(4),
		bitsOf(multiplyAdd(-7, 0.25, math.Pi)), bitsOf(average(1, 2.5, 9)),
		bitsOf(areaOf(&square{1.5})), reversed(record{1, 2, 3})[10], recovering(1), recovering(2),
	}
	for which := 0; which < 9; which++ {
		results = append(results, choose(which, 1000003))
	}
	return fmt.Sprintf("%x", results)
}

func main() {
	first := runAll()

	fmt.Println("ready")
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		again := runAll()

		fmt.Println(again)
		if again != first {
			os.Exit(1)
		}
	}
}

// The tests look at the main thread to see that the program waits for input.
func init() { runtime.LockOSThread() }
