// Once the file "go" exists, eight clients send 1,250 requests each over HTTP. The handler grows
// its stack, lets other goroutines run, and panics for every tenth request.
package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strconv"
	"time"
)

//go:noinline
func descend(depth int) int {
	var room [256]byte
	if depth == 0 {
		runtime.Gosched()
		return 0
	}
	room[depth] = 1
	return descend(depth-1) + int(room[depth])
}

//go:noinline
func handle(n int) int {
	if n%10 == 0 {
		panic(n)
	}
	return descend(100)
}

func serve(w http.ResponseWriter, r *http.Request) {
	n, _ := strconv.Atoi(r.URL.RawQuery)
	answer := make(chan int)
	go func() { // A new goroutine starts with a small stack.
		defer func() { recover(); close(answer) }()
		answer <- handle(n)
	}()
	fmt.Fprint(w, <-answer)
}

func main() {
	server := httptest.NewServer(http.HandlerFunc(serve))
	fmt.Println("ready")
	for _, err := os.Stat("go"); err != nil; _, err = os.Stat("go") {
		time.Sleep(2 * time.Millisecond)
	}
	counts := make(chan int)
	for i := 0; i < 8; i++ {
		go func() {
			client, count := &http.Client{Transport: &http.Transport{}}, 0
			for n := 0; n < 1250; n++ {
				response, err := client.Get(fmt.Sprint(server.URL, "?", n))
				if err != nil {
					panic(err)
				}
				if body, _ := io.ReadAll(response.Body); string(body) == "100" {
					count++
				}
				response.Body.Close()
			}
			counts <- count
		}()
	}
	total := 0
	for i := 0; i < 8; i++ {
		total += <-counts
	}
	fmt.Println(total)
}
