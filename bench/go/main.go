// Command peers runs franz-go with the benchmark's matched settings, and kfake.
//
//	peers franz-go ROLE ADDR TOPIC RECORDS VALUES CODEC [CA]   prints what the Rust crate "job" prints
//	peers test                                                 prints the median seconds of a whole small test
//	peers serve TOPIC                                          runs kfake
package main

import (
	"context"
	"log"
	"os"
)

func main() {
	ctx, arguments := context.Background(), os.Args[1:]
	switch {
	case len(arguments) == 1 && arguments[0] == "test":
		printMedianOfSmallTests(ctx)
	case len(arguments) == 2 && arguments[0] == "serve":
		serve(arguments[1])
	case len(arguments) >= 7 && arguments[0] == "franz-go":
		parseJob(arguments[1:]).run(ctx)
	default:
		log.Fatal("expected franz-go ROLE ADDR TOPIC RECORDS VALUES CODEC [CA], test, or serve TOPIC")
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
