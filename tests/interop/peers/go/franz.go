package main

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func withFranz(action string, servers []string) {
	ctx := context.Background()
	connect := func(options ...kgo.Opt) *kgo.Client {
		return must(kgo.NewClient(append(options, kgo.SeedBrokers(servers...))...))
	}
	switch action {
	case "create":
		for name, partitions := range topics {
			must(kadm.NewClient(connect()).CreateTopic(ctx, partitions, 3, nil, name))
		}
	case "write":
		var records []*kgo.Record
		for _, line := range lines() {
			records = append(records, kgo.KeyStringRecord(line, line))
		}
		check(connect(kgo.DefaultProduceTopic("work")).ProduceSync(ctx, records...).FirstErr())
	case "member":
		client := connect(kgo.ConsumerGroup("team"), kgo.ConsumeTopics("work"))
		for {
			fetches := client.PollFetches(ctx)
			check(fetches.Err())
			fetches.EachRecord(func(record *kgo.Record) { fmt.Println(string(record.Value)) })
			check(client.CommitUncommittedOffsets(ctx))
		}
	default:
		must(kadm.NewClient(connect()).DeleteTopic(ctx, "work"))
		client := connect(kgo.TransactionalID("x"), kgo.DefaultProduceTopic("ledger"))
		for _, value := range []string{"no", "yes"} {
			check(client.BeginTransaction())
			check(client.ProduceSync(ctx, kgo.StringRecord(value)).FirstErr())
			check(client.EndTransaction(ctx, value == "yes"))
		}
	}
}
