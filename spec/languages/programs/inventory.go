// Work for the standard library and the runtime, with calls that the compiler inlines.
package main

import (
	"encoding/json"
	"sort"
	"strconv"
)

type Item struct {
	Name  string
	Price uint32
}

func step(state uint32) uint32 { return state*1664525 + 1013904223 }

func nextRandom(state *uint32) uint32 {
	*state = step(*state)
	return *state >> 8
}

//go:noinline
func audit(state *uint32) int {
	var items []Item
	byName := map[string]uint32{}
	for i := 0; i < 2000; i++ {
		items = append(items, Item{strconv.Itoa(int(nextRandom(state) % 700)), nextRandom(state)})
	}
	sort.Slice(items, func(a, b int) bool { return items[a].Price < items[b].Price })
	for _, item := range items {
		byName[item.Name] += item.Price
	}
	text, _ := json.Marshal(byName)
	return len(text)
}

func main() {
	state := uint32(1)
	for round := 0; round < 300; round++ {
		audit(&state)
	}
}
