// The workouts of franz-go and sarama, which tests/workouts.rs describes.
package main

import (
	"io"
	"log"
	"os"
	"strings"
)

var topics = map[string]int32{"work": 4, "ledger": 1}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func lines() []string {
	return strings.Fields(string(must(io.ReadAll(os.Stdin))))
}

func main() {
	workouts := map[string]func(string, []string){"franz-go": withFranz, "sarama": withSarama}
	workouts[os.Args[1]](os.Args[2], strings.Split(os.Args[3], ","))
}
