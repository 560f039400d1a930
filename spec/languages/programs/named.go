// Calls functions with every kind of Go name and argument.
package main

import (
	"encoding/hex"
	"os"
)

type Till struct{ total int64 }

type Pair struct {
	small int8
	real  float64
	wide  int64
}

//go:noinline
func (t *Till) Add(n int32) int64 {
	t.total += int64(n)
	return t.total
}

//go:noinline
func largest[T int | int64](n, other T) T {
	if n > other {
		return n
	}
	return other
}

//go:noinline
func crowded(text string, real float64, p Pair, list []int, array [2]int, a, b, c int) (int, bool) {
	return len(text) + int(real) + int(p.wide) + len(list) + array[1] + a + b + c, true
}

//go:noinline
func grow(n int) int {
	var room [512]byte
	if n == 0 {
		return 0
	}
	room[n] = 1
	return grow(n-1) + int(room[n])
}

// It is inlined too, so its description is in two parts.
func blank(_ int, _ string, n, last int) (_ bool, sum int) {
	return true, n + last
}

var callBlank = blank

//go:noinline
func spilled(a, b, c, d []int, e, f, g, h, _, last int) int {
	return last
}

func main() {
	one := len(os.Args)
	(&Till{40}).Add(int32(-one))
	largest(one+1, 0)
	crowded("four", 1, Pair{-3, 2, 50}, []int{1, 2}, [2]int{6, 7}, 8, 9, 10)
	hex.Dump([]byte("abc"))
	if one > 1 {
		blank(1, "", one, 0)
	}
	callBlank(1, "", 4, 12)
	spilled(nil, nil, nil, nil, 0, 0, 0, 0, 0, 3)
	grow(300)
}
