// A request loop for tests/bench/history-cost.c. It counts its laps in the file that it is given.
package main

import (
	"encoding/binary"
	"encoding/json"
	"log"
	"os"
	"strconv"
	"time"
)

// Each lap ends in a wait, 30 calls deep.
//
//go:noinline
func handle(depth int) {
	if depth > 0 {
		handle(depth - 1)
		return
	}
	for round := 0; round < 20; round++ {
		table := map[string][]int{}
		for n := 0; n < 50; n++ {
			table[strconv.Itoa(n)] = []int{n}
		}
		if text, err := json.Marshal(table); err != nil || json.Unmarshal(text, &table) != nil {
			log.Fatal("the table did not survive JSON")
		}
	}
	time.Sleep(100 * time.Microsecond)
}

func main() {
	file, err := os.OpenFile(os.Args[1], os.O_WRONLY, 0)
	for laps := uint64(1); err == nil; laps++ {
		handle(30)
		_, err = file.WriteAt(binary.LittleEndian.AppendUint64(nil, laps), 0)
	}
	log.Fatal(err)
}
