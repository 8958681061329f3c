// Two goroutines take turns on channels, after one of them has outgrown its stack.
package main

const rounds = 1000

//go:noinline
func mark() {}

//go:noinline
func grow(levels int) byte {
	var ballast [1024]byte
	if levels == 0 {
		mark()
		return 0
	}
	ballast[levels] = grow(levels - 1)
	return ballast[levels/2]
}

//go:noinline
func serve(out, in chan int) {
	out <- 1
	<-in
	mark()
}

//go:noinline
func answer(in, out chan int) {
	out <- <-in
	mark()
}

//go:noinline
func ping(out, in, done chan int) {
	grow(20)
	for i := 0; i < rounds; i++ {
		serve(out, in)
	}
	done <- 1
}

//go:noinline
func pong(in, out, done chan int) {
	for i := 0; i < rounds; i++ {
		answer(in, out)
	}
	done <- 1
}

func main() {
	there, back, done := make(chan int), make(chan int), make(chan int)

	// Go's own wrapper for a call with arguments has a different name in each release.
	go func() { ping(there, back, done) }()
	go func() { pong(there, back, done) }()
	<-done
	<-done
}
