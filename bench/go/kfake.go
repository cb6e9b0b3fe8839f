package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// sendReadCommit starts kfake, sends a record, reads it in a group, commits and stops.
func sendReadCommit(ctx context.Context) error {
	fake, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "t"))
	if err != nil {
		return err
	}
	defer fake.Close()
	member, err := kgo.NewClient(kgo.SeedBrokers(fake.ListenAddrs()...), kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"),
		kgo.DefaultProduceTopic("t"))
	if err != nil {
		return err
	}
	defer member.Close()
	return errors.Join(member.ProduceSync(ctx, kgo.KeyStringRecord("k", "v")).FirstErr(),
		member.PollFetches(ctx).Err(), member.CommitUncommittedOffsets(ctx))
}

func printMedianOfSmallTests(ctx context.Context) {
	times := make([]time.Duration, 21)
	for run := range times {
		started := time.Now()
		check(sendReadCommit(ctx))
		times[run] = time.Since(started)
	}
	fmt.Printf("%.6f\n", percentile(times, 50))
}

func serve(topic string) {
	fmt.Println("bootstrap.servers=" + must(kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(6, topic))).ListenAddrs()[0])
	select {}
}
