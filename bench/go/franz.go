package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const bufferBytes = 32 << 20

func (j *job) run(ctx context.Context) {
	switch j.role {
	case "produce", "await":
		timed(func() { j.produce(ctx) })
	case "latency":
		j.echo(ctx)
	default:
		var expected tally
		for n := range j.records {
			expected.add(j.value(n))
		}
		timed(func() { j.consume(ctx, expected) })
	}
}

func (j *job) client(options ...kgo.Opt) *kgo.Client {
	for _, file := range j.ca {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(must(os.ReadFile(file)))
		options = append(options, kgo.DialTLSConfig(&tls.Config{RootCAs: roots}))
	}
	return must(kgo.NewClient(append(options, kgo.SeedBrokers(j.address))...))
}

func (j *job) producer(linger time.Duration) *kgo.Client {
	codecs := map[string]kgo.CompressionCodec{"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(),
		"snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression()}
	size := len(j.values[0])
	// Its batch size is also its largest record. Its cheapest limit on memory is a count of records.
	return j.client(kgo.DefaultProduceTopic(j.topic), kgo.ProducerLinger(linger),
		kgo.ProducerBatchMaxBytes(int32(max(256<<10, size+200))), kgo.ProducerBatchCompression(codecs[j.codec]),
		kgo.MaxBufferedRecords(min(100_000, bufferBytes/(size+80))))
}

// produce sees every acknowledgement, which costs franz-go nothing more.
func (j *job) produce(ctx context.Context) {
	client := j.producer(5 * time.Millisecond)
	delivered := func(_ *kgo.Record, err error) { check(err) }
	for n := range j.records {
		client.Produce(ctx, &kgo.Record{Key: j.keys[n%keyCount], Value: j.value(n)}, delivered)
	}
	check(client.Flush(ctx))
}

func read(ctx context.Context, client *kgo.Client, expected tally) {
	var seen tally
	for seen.records < expected.records {
		fetches := client.PollFetches(ctx)
		check(fetches.Err())
		fetches.EachRecord(func(record *kgo.Record) { seen.add(record.Value) })
	}
	seen.mustBe(expected)
}

func (j *job) consume(ctx context.Context, expected tally) {
	if j.role == "consume" {
		read(ctx, j.client(kgo.ConsumeTopics(j.topic)), expected)
		return
	}
	member := j.client(kgo.ConsumeTopics(j.topic), kgo.ConsumerGroup(fmt.Sprint("bench-", os.Getpid())))
	read(ctx, member, expected)
	check(member.CommitUncommittedOffsets(ctx))
}

func (j *job) echo(ctx context.Context) {
	producer, consumer := j.producer(0), j.client(kgo.ConsumeTopics(j.topic))
	var acknowledged, received []time.Duration
	answer := make(chan time.Duration, 1)
	for n := range j.records {
		var expected tally
		expected.add(j.value(n))
		started := time.Now()
		producer.Produce(ctx, &kgo.Record{Key: j.keys[n%keyCount], Value: j.value(n)}, func(_ *kgo.Record, err error) {
			check(err)
			answer <- time.Since(started)
		})
		read(ctx, consumer, expected)
		received = append(received, time.Since(started))
		acknowledged = append(acknowledged, <-answer)
	}
	for _, times := range [][]time.Duration{acknowledged, received} {
		warm := times[len(times)/2:]
		fmt.Printf("%.6f %.6f\n", percentile(warm, 50), percentile(warm, 99))
	}
}
