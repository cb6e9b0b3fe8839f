package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"log"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"
)

const keyCount = 1000

type job struct {
	role, address, topic, codec string
	ca                          []string
	records                     int
	keys                        [keyCount][]byte
	values                      [][]byte
}

func parseJob(arguments []string) *job {
	j := &job{role: arguments[0], address: arguments[1], topic: arguments[2], records: must(strconv.Atoi(arguments[3])),
		values: bytes.Split(bytes.TrimSpace(must(os.ReadFile(arguments[4]))), []byte("\n")),
		codec:  arguments[5], ca: arguments[6:]}
	for n := range j.keys {
		j.keys[n] = fmt.Appendf(nil, "COMPANY_%03d", n)
	}
	return j
}

func (j *job) value(n int) []byte { return j.values[n%len(j.values)] }

// tally is what a consumer has seen: a count, and a sum of each value's length and first and last eight bytes.
type tally struct {
	records int
	sum     uint64
}

func (t *tally) add(value []byte) {
	t.records++
	t.sum += binary.LittleEndian.Uint64(value) + binary.LittleEndian.Uint64(value[len(value)-8:]) + uint64(len(value))
}

func (t tally) mustBe(expected tally) {
	if t != expected {
		log.Fatalf("read %v, and %v was sent", t, expected)
	}
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

func timed(work func()) {
	wall, cpu := time.Now(), cpuSeconds()
	work()
	fmt.Printf("%.6f %.6f\n", time.Since(wall).Seconds(), cpuSeconds()-cpu)
}

func percentile(times []time.Duration, percent int) float64 {
	slices.Sort(times)
	return times[len(times)*percent/100].Seconds()
}
