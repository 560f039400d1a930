// Builds and serializes trees, which keeps the allocator and the collector at work.
package main

import (
	"encoding/json"
	"fmt"
)

type tree struct {
	Name     string
	Children []*tree
}

func grow(depth int) *tree {
	node := &tree{Name: fmt.Sprint(depth)}
	for i := 0; depth > 0 && i < 3; i++ {
		node.Children = append(node.Children, grow(depth-1))
	}
	return node
}

//go:noinline
func digest() int {
	text, _ := json.Marshal(grow(8))
	json.Unmarshal(text, new(tree))
	return len(text)
}

func main() {
	total := 0
	for i := 0; i < 50; i++ {
		total += digest()
	}
	fmt.Println(total)
}
