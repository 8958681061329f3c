// Panics once it has read a line, beside a busy goroutine.
package main

import "fmt"

var sink int

//go:noinline
func look_up_price(prices []int, index int) int {
	if index >= len(prices) {
		panic("no such price")
	}
	return prices[index]
}

//go:noinline
func bystander_work() {
	for {
		sink++
	}
}

func main() {
	var line string

	go bystander_work()
	fmt.Println("ready")
	fmt.Scanln(&line)
	fmt.Println(look_up_price([]int{1}, len(line)))
}
